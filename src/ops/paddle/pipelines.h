#pragma once

#include <string_view>

namespace pirc::paddle {

// The variable by which send_and_recv chooses among its endpoints.
inline constexpr std::string_view kMicrobatchId = "microbatch_id";

}  // namespace pirc::paddle
