"""What `pirc compile` writes links with a plain C compiler, and brings nothing else along."""

import re

import pytest

from harness.compare import difference
from harness.digits import DIGITS
from harness.toolchain import (
    BUILD,
    INCLUDE,
    PROGRAMS,
    STRICT,
    Runner,
    compile_model,
    link,
    needed_libraries,
    run,
    symbols,
    text_file,
)

C_LIBRARIES = {"libc.so.6", "libm.so.6", "libpthread.so.0"}


@pytest.mark.parametrize("format", ["json", "legacy"])
def test_an_object_links_with_cc_alone(tmp_path, format):
    model = compile_model(DIGITS / format, tmp_path / "digits.o")
    program = link(tmp_path / "app", DIGITS / "main.c", model)
    assert "image of 7: predicted 7" in run(program)
    assert needed_libraries(program) <= C_LIBRARIES
    assert re.search(r"GNU_STACK.* RW ", run("readelf", "--wide", "--segments", program))


@pytest.mark.parametrize("flags", [[], ["-static"], ["-fno-pic", "-no-pie"]], ids=str)
@pytest.mark.parametrize("name", ["subject.o", "libsubject.a"])
def test_objects_and_archives_suit_every_kind_of_program(
    built, digits_answers, tmp_path, name, flags
):
    images, expected = digits_answers
    _, actual = Runner(tmp_path / "app", built / name, *flags)(images)
    assert difference(actual, expected) is None


@pytest.mark.parametrize("name", ["libsubject.a", "libsubject.so"])
def test_libraries_include_the_runtime(built, tmp_path, name):
    source = text_file(
        tmp_path / "app.c",
        """#include "libsubject.h"
        int main(void) {
          const pirc_model* (*volatile get)(void) = subject_model;
          size_t (*volatile count)(const pirc_model*) = pirc_input_count;
          return count(get()) != subject_input_count;
        }""",
    )
    flags = ["-fno-pic", "-no-pie", "-I", INCLUDE, "-I", built]
    run("cc", *flags, source, built / name, "-lm", "-lpthread", "-o", tmp_path / "app")
    run(tmp_path / "app")


RUN_BOTH = """
#include <stdio.h>
#include "first.h"
#include "second.h"

static void print_width(const pirc_model* model) {
  static float image[64];
  pirc_tensor input = {.data = image, .dtype = PIRC_FLOAT32, .rank = 4, .shape = {1, 1, 8, 8}};
  pirc_tensor output = {0};
  pirc_context* context;
  pirc_context_create(model, NULL, &context);
  if (pirc_run(context, &input, 1, &output, 1) == PIRC_OK) printf("%d ", (int)output.shape[1]);
  pirc_context_destroy(context);
}

int main(void) {
  print_width(first_model());
  print_width(second_model());
}
"""
# Stopping at the first convolution gives another model, whose output has 12 channels.
FIRST_LAYER = (DIGITS / "legacy", ["--outputs", "conv2d_0.tmp_0"])
WHOLE = (DIGITS / "json", [])


@pytest.mark.parametrize("suffix", [".o", ".a", ".so"])
def test_two_models_link_into_one_program(tmp_path, suffix):
    models = [
        compile_model(program, tmp_path / (name + suffix), "--cpu", "native", *flags)
        for name, (program, flags) in {"first": WHOLE, "second": FIRST_LAYER}.items()
    ]
    assert run(link(tmp_path / "app", text_file(tmp_path / "app.c", RUN_BOTH), *models)) == "10 12 "


def test_two_plugins_each_keep_their_own_model_of_one_name(tmp_path):
    """The loader would by default give both the first definition of each symbol."""
    plugins = []
    for name, (program, flags) in {"first": WHOLE, "second": FIRST_LAYER}.items():
        model = compile_model(program, tmp_path / "inner.o", "--cpu", "native", *flags)
        source = RUN_BOTH[: RUN_BOTH.index("int main")].replace('#include "second.h"', "")
        source = source.replace("first.h", "inner.h")
        source += f"void {name}(void) {{ print_width(inner_model()); }}\n"
        plugin = text_file(tmp_path / "plugin.c", source)
        plugins.append(
            link(tmp_path / f"{name}.so", "-shared", "-fPIC", "-Wl,-z,text", plugin, model)
        )
        relocations = run("readelf", "--wide", "--relocs", plugins[-1])
        assert "pirc_" not in relocations and "inner_model" not in relocations
    main = "void first(void), second(void);\nint main(void) { first(); second(); }\n"
    run("cc", text_file(tmp_path / "app.c", main), *plugins, "-o", tmp_path / "app")
    assert run(tmp_path / "app") == "10 12 "


def test_only_prefixed_symbols_are_exported(built):
    header = (INCLUDE / "pirc/runtime.h").read_text()
    declared = set(re.findall(r"^\w.*[ *](pirc_\w+)\(", header, re.MULTILINE))
    exported = symbols(built / "libsubject.so", "--dynamic", "--defined-only")
    assert exported == declared | {"subject_model", "pirc_library_model"}
    assert needed_libraries(built / "libsubject.so") == C_LIBRARIES
    for path in (built / "subject.o", built / "libsubject.a", BUILD / "libpirc_runtime.a"):
        names = symbols(path, "--extern-only", "--defined-only")
        assert names and all(name.startswith(("pirc_", "subject_", "subject.")) for name in names)


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -x c -std=c99",
        "clang-19 -x c -std=c99",
        "g++ -x c++ -std=c++17",
        "clang++-19 -x c++ -std=c++17",
    ],
)
def test_headers_compile_cleanly(built, tmp_path, compiler):
    source = """#include "subject.h"
    #include "subject.h"
    #ifdef __cplusplus
    #include <pirc/runtime.hpp>
    #endif
    int main(void) {
      pirc_options options = PIRC_OPTIONS_INIT;
      return options.threads + !subject_model();
    }\n"""
    flags = [*STRICT, "-Wshadow", "-Wconversion", "-fsyntax-only", "-I", INCLUDE, "-I", built]
    run(*compiler.split(), *flags, text_file(tmp_path / "app", source))


def test_the_cpp_wrapper_supplies_workspace_and_threads(tmp_path):
    model = compile_model(DIGITS / "json", tmp_path / "digits.o", "--cpu", "native")
    run(link(tmp_path / "app", "-std=c++17", PROGRAMS / "digits_api.cpp", model, compiler="c++"))
