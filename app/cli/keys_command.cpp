#include <fmt/format.h>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "model/format/error.h"
#include "model/format/hex.h"
#include "model/remote/keys.h"

namespace stepscope {

int keys_command(const KeysArguments& arguments) {
  for (const auto* keys : {&arguments.allow, &arguments.revoke}) {
    for (const std::string& key : *keys) parse_key(key);  // Before anything is changed.
  }
  if (create_own_keys()) print_output(fmt::format("Made a key in {}\n", secret_key_path().string()));
  const std::string own = hex_of(own_keys().public_key);
  for (const std::string& key : arguments.allow) allow_key(parse_key(key));
  for (const std::string& key : arguments.revoke) {
    if (!revoke_key(parse_key(key)))
      throw Error(key + " is not allowed anyway; `stepscope keys` lists those that are");
  }

  std::string text = fmt::format("Your public key: {}\n", own);
  text +=
      fmt::format("To watch another machine's runs over TCP, run there:\n  stepscope keys --allow {}\n", own);
  text += fmt::format("Allowed to watch this machine's, in {}:\n", allow_list_path().string());
  for (const std::string& key : allowed_keys())
    text += fmt::format("  {}{}\n", hex_of(key), hex_of(key) == own ? " (your own)" : "");
  print_output(text);
  return 0;
}

}  // namespace stepscope
