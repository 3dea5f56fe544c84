// Where the other parts of Stepscope are, as seen from this program.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace stepscope {

std::filesystem::path program_folder();

// The file that a shell would run for that name.
std::optional<std::string> find_program(const std::string& name);

// The Python whose scripts are recorded.
std::optional<std::string> find_python();

// PYTHONPATH with the folder in front whose `sitecustomize` finds the package, and starts a capture when
// torch is imported. Nothing if this program was installed without the package.
std::optional<std::string> python_path();

// In a copy without the package, becomes the one that pip has installed for that Python, if there is one.
void yield_to_copy_with_package(std::span<char* const> arguments);

inline constexpr const char* kNoPythonPackage =
    "this copy cannot record Python; install Stepscope beside torch, with pip";

}  // namespace stepscope
