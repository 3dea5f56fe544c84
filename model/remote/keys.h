// The user's CURVE keys, and the list of keys that may watch this user's runs over TCP.
// Keys are 32 bytes here, and 64 hexadecimal digits wherever a person sees them. Functions throw Error.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stepscope {

struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

std::filesystem::path secret_key_path();
std::filesystem::path allow_list_path();

std::string parse_key(const std::string& digits);

// Never replaces a key; false if there was one. A new key is allowed, so that a shared home needs no more.
bool create_own_keys();
KeyPair own_keys();

// Both files are refused if another user could have read the secret or changed the list.
std::vector<std::string> allowed_keys();
// Each returns whether the list changed.
bool allow_key(const std::string& key);
bool revoke_key(const std::string& key);

}  // namespace stepscope
