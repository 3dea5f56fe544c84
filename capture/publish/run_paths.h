// Where a run's capture and sockets go. Each function throws Error with a message for the user.
#pragma once

#include <string>
#include <vector>

#include "model/format/file_descriptor.h"
#include "model/format/user_files.h"

namespace stepscope {

// Creates the folder, private to the user, and returns its absolute path. Refuses one that exists.
// With an empty `path`, picks a new name in the working folder from `name_hint` and the time.
std::string create_capture_folder(const std::string& path, const std::string& name_hint);

// The same for a folder that other nodes record into too, and that any of them may have created.
std::string join_capture_folder(const std::string& path);

// A new 0700 folder with a path short enough for the sockets in it. The caller removes it.
std::string create_socket_folder();

// A new address in that folder for one process, which RunDirectory will list.
std::string process_address(const std::string& socket_folder);

// Those of them that have been bound, sorted. Never throws Error.
std::vector<std::string> list_process_addresses(const std::string& socket_folder);

// The address in that folder for the RunDirectory itself.
std::string directory_address(const std::string& socket_folder);

// Refuses an address that cannot be listened on, or whose binding would replace a file or a live socket.
void check_listen_address(const std::string& address);

// Notes the address in the capture folder while it exists, so that opening the folder joins the live run.
class AdvertisedAddress {
 public:
  AdvertisedAddress(const std::string& capture_path, const std::string& address,
                    bool is_one_of_several = false);
  ~AdvertisedAddress();
  AdvertisedAddress(const AdvertisedAddress&) = delete;
  AdvertisedAddress& operator=(const AdvertisedAddress&) = delete;

 private:
  std::string note_path_;
  RunNote run_note_;
  FileDescriptor locked_note_;  // Tells viewers on other machines that this node still runs.
};

}  // namespace stepscope
