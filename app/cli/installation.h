// Where the other parts of Stepscope are, as seen from this program.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace stepscope {

std::filesystem::path program_folder();

// The file that a shell would run for that name.
std::optional<std::string> find_program(const std::string& name);

// PYTHONPATH with the folder in front whose `sitecustomize` finds the package, and starts a capture when
// torch is imported. Nothing if this program was installed without the package.
std::optional<std::string> python_path();

inline constexpr const char* kNoPythonPackage =
    "this copy of Stepscope cannot record Python; install it with pip beside torch, and use `python -m "
    "stepscope`";

}  // namespace stepscope
