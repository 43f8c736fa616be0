#include "frontend/annotations.h"

#include "support/text.h"

namespace pirc {
namespace {

// Provenance, scheduling, placement, and the choice of Paddle's own kernels.
constexpr std::string_view kAlwaysHarmless[] = {
    "op_callstack",
    "op_namescope",
    "op_role",
    "op_role_var",
    "op_device",
    "op_dist_attr",
    "struct_name",
    "chunk_id",
    "origin_id",
    "stop_gradient",
    "persistable",
    "is_test",
    "place",
    "place_type",
    "force_cpu",
    "use_cudnn",
    "use_mkldnn",
    "use_onednn",
    "use_quantizer",
    "use_addto",
    "x_data_format",
    "y_data_format",
    "exhaustive_search",
    "workspace_size_MB",
    "inplace",
    "force_fp32_output",
    "with_quant_attr",
    "mkldnn_data_type",
    "onednn_data_type",
};

// Ranges that a quantisation tool has noted for an int8 engine, and parameters of fused activations
// that count only where one of the attributes below turns the fusion on.
constexpr std::string_view kNotesForOtherEngines[] = {
    "quantization_type",    "activation_bits",
    "weight_bits",          "quantize_weight_bits",
    "bit_length",           "skip_quant",
    "fuse_alpha",           "fuse_beta",
    "fuse_brelu_threshold", "fuse_activation_alpha",
    "fuse_activation_beta", "fuse_activation_scale",
};

// How a parameter server held an embedding table in training. A saved model holds the table itself.
constexpr std::string_view kParameterServerSettings[] = {
    "is_distributed", "remote_prefetch", "epmap",        "height_sections",
    "table_names",    "table_class",     "trainer_id",   "slot",
    "entry",          "entry_config",    "grad_inplace",
};

bool isEmptyOrOff(const Attribute& value) {
  return value == false || value == 0 || value == "" || value == Attribute::List();
}

bool isOne(const Attribute& value) { return value == 1.0 || value == std::vector{1.0}; }

}  // namespace

bool isAnnotation(std::string_view name, const Attribute& value) {
  if (contains(kAlwaysHarmless, name) || contains(kNotesForOtherEngines, name)) return true;
  if (contains(kParameterServerSettings, name)) return true;
  if (name == "out_threshold" || (name.ends_with("_threshold") && name[0] <= 'Z')) return true;
  // A program saved after Paddle's own optimisations uses these, and then they matter.
  if (name.starts_with("fuse_") || name.starts_with("fused_")) return isEmptyOrOff(value);
  if (name.starts_with("Scale_") || name.starts_with("scale_")) return isOne(value);
  return name == "data_format" && value == "AnyLayout";
}

}  // namespace pirc
