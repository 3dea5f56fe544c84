#include "capture/publish/run_directory.h"

#include <filesystem>

#include "capture/publish/background_thread.h"
#include "capture/publish/run_paths.h"
#include "model/format/capture_layout.h"
#include "model/format/socket.h"

namespace stepscope {

class RunDirectory::Impl {
 public:
  Impl(const std::string& address, const std::string& socket_folder, const std::string& capture_path)
      : socket_folder_(std::filesystem::absolute(socket_folder)),
        status_{.server = random_stream_id(),
                .is_directory = true,
                .capture_path = std::filesystem::absolute(capture_path)},
        socket_(std::in_place, address) {
    thread_.start([this] { run(); });
  }

 private:
  void run() noexcept {
    try {
      while (!thread_.stopping()) {
        const auto received = socket_->receive();
        if (!received) {
          socket_->wait(thread_.wake_descriptor(), std::chrono::minutes(1));
        } else if (received->request) {
          status_.process_addresses = list_process_addresses(socket_folder_);
          socket_->send(received->viewer, encode_message(status_));
        }
      }
    } catch (const std::exception&) {
      socket_.reset();  // Viewers find the address dead and turn to the capture folder.
    }
  }

  std::string socket_folder_;
  Status status_;
  std::optional<ServerSocket> socket_;
  BackgroundThread thread_;
};

RunDirectory::RunDirectory(const std::string& address, const std::string& socket_folder,
                           const std::string& capture_path)
    : impl_(std::make_unique<Impl>(address, socket_folder, capture_path)) {}

RunDirectory::~RunDirectory() = default;

}  // namespace stepscope
