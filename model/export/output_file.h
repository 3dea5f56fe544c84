// A file that appears whole or not at all, and never replaces another unasked.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace stepscope {

enum class Overwrite : bool { Refuse, Replace };

// Every member throws Error with the path and the cause. Without commit(), nothing is left behind.
class OutputFile {
 public:
  OutputFile(std::string path, Overwrite overwrite);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void make_private();  // To its user, whatever the umask.
  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string temporary_path_;
  Overwrite overwrite_;
  std::FILE* file_ = nullptr;
  bool is_unnamed_ = false;  // Until commit().
};

}  // namespace stepscope
