// The commands, one file each. Each returns the exit code, and throws Error for bad usage or input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stepscope {

int view_command(const std::vector<std::string>& sources);

struct ReportArguments {
  std::vector<std::string> sources;
  bool json = false;
  bool brief = false;
  bool closing = false;
  bool fail_on_findings = false;
};
int report_command(const ReportArguments& arguments);

struct AutogradArguments {
  std::string source;
  std::int64_t step = 0;
  std::optional<std::int32_t> rank;
};
int autograd_command(const AutogradArguments& arguments);

struct LineageArguments {
  std::string source;
  std::optional<std::string> parameter;
  std::optional<std::string> tensor;
  std::string model;
  std::optional<std::int64_t> step;
  std::optional<std::int32_t> rank;
  std::optional<int> depth;
  bool downstream = false;
  bool json = false;
};
int lineage_command(const LineageArguments& arguments);

struct ExportArguments {
  std::string source;
  std::string output;
  bool force = false;
  std::optional<std::string> parameter;
  std::optional<std::int64_t> step;
  std::optional<std::string> of;
  std::string model;
  std::optional<std::int32_t> rank;
};
int export_command(const ExportArguments& arguments);

struct DiffArguments {
  std::string a;
  std::string b;
  bool json = false;
  std::optional<std::int32_t> rank;
  double tolerance_percent = 10;
};
int diff_command(const DiffArguments& arguments);

struct ScreenshotArguments {
  std::string source;
  std::string output;
  std::string view;
  std::string size;
  std::string theme;
  std::string select;
  std::optional<std::int64_t> step;
};
int screenshot_command(const ScreenshotArguments& arguments);

struct ServeArguments {
  std::string capture;
  std::string address;
  bool stdio = false;  // As ssh starts it, with the capture in digits that no shell changes.
  std::string capture_hex;
};
int serve_command(const ServeArguments& arguments);

struct KeysArguments {
  std::vector<std::string> allow;
  std::vector<std::string> revoke;
};
int keys_command(const KeysArguments& arguments);

int doctor_command();

}  // namespace stepscope
