#include "model/remote/keys.h"

#include <sys/stat.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <optional>
#include <sstream>

#include "model/format/error.h"
#include "model/format/file_descriptor.h"
#include "model/format/hex.h"
#include "model/format/user_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeyBytes = 32;
using Z85 = std::array<char, 41>;  // How libzmq writes a key.

std::string bytes_of(const Z85& text) {
  std::string key(kKeyBytes, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(key.data()), text.data());
  return key;
}

[[noreturn]] void refuse_without_curve() {
  throw Error("this libzmq was built without CURVE, so TCP cannot be made private; use ssh://HOST");
}

std::vector<std::string> private_lines(const fs::path& path, mode_t forbidden) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 && errno == ENOENT) return {};
  std::ifstream file(path);
  if (!file) throw Error("cannot read " + path.string() + ": " + errno_text() + "; check its permissions");
  if (status.st_uid != ::geteuid() || (status.st_mode & forbidden) != 0)
    throw Error(path.string() + " is open to other users; make it your own, and run `chmod 600` on it");
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// The first word; the rest of the line is the user's.
std::optional<std::string> key_on(const std::string& line) {
  std::string word;
  std::istringstream(line) >> word;
  return word.size() == 2 * kKeyBytes ? from_hex(word) : std::nullopt;
}

std::vector<std::string> allow_list_lines() { return private_lines(allow_list_path(), S_IWGRP | S_IWOTH); }

void write_allow_list(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  write_private_file(allow_list_path(), text);
}

}  // namespace

fs::path secret_key_path() { return settings_folder() / "secret-key"; }

fs::path allow_list_path() { return settings_folder() / "allowed-keys"; }

std::string parse_key(const std::string& digits) {
  const auto key = from_hex(digits);
  if (key && key->size() == kKeyBytes) return *key;
  throw Error(digits + " is not a key; copy the 64 digits that `stepscope keys` prints");
}

bool create_own_keys() {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(secret_key_path(), ignored))) return false;
  Z85 public_key{};
  Z85 secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) refuse_without_curve();
  allow_key(bytes_of(public_key));
  write_private_file(secret_key_path(), hex_of(bytes_of(secret_key)) + '\n');
  return true;
}

KeyPair own_keys() {
  const fs::path path = secret_key_path();
  std::error_code ignored;
  if (!fs::exists(path, ignored))
    throw Error("TCP needs a key, and there is none in " + path.string() + "; run `stepscope keys`");
  const std::vector<std::string> lines = private_lines(path, S_IRWXG | S_IRWXO);
  const auto secret_key = lines.empty() ? std::nullopt : key_on(lines.front());
  if (!secret_key) throw Error(path.string() + " holds no key; remove it and run `stepscope keys`");
  Z85 secret_text{};
  Z85 public_text{};
  zmq_z85_encode(secret_text.data(), reinterpret_cast<const std::uint8_t*>(secret_key->data()), kKeyBytes);
  if (zmq_curve_public(public_text.data(), secret_text.data()) != 0) refuse_without_curve();
  return {bytes_of(public_text), *secret_key};
}

std::vector<std::string> allowed_keys() {
  std::vector<std::string> keys;
  for (const std::string& line : allow_list_lines()) {
    if (const auto key = key_on(line)) keys.push_back(*key);
  }
  return keys;
}

bool allow_key(const std::string& key) {
  std::vector<std::string> lines = allow_list_lines();
  if (std::ranges::any_of(lines, [&](const std::string& line) { return key_on(line) == key; })) return false;
  lines.push_back(hex_of(key));
  write_allow_list(lines);
  return true;
}

bool revoke_key(const std::string& key) {
  std::vector<std::string> lines = allow_list_lines();
  if (std::erase_if(lines, [&](const std::string& line) { return key_on(line) == key; }) == 0) return false;
  write_allow_list(lines);
  return true;
}

}  // namespace stepscope
