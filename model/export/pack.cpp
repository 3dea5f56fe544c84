#include "model/export/pack.h"

#include <algorithm>

namespace stepscope {
namespace {

class RepairCollector final : public RecordSink {
 public:
  void add(StreamId /*stream*/, Definitions /*definitions*/) override {}
  void add(StreamId /*stream*/, Summary /*summary*/) override {}
  void add(StreamId /*stream*/, Detail /*detail*/) override {}
  void add(Repair repair) override { repairs.push_back(std::move(repair)); }

  std::vector<Repair> repairs;
};

}  // namespace

std::vector<Repair> pack_capture(const std::string& source, const std::string& output_path,
                                 Overwrite overwrite, const ReadOptions& options) {
  OutputFile output(output_path, overwrite);
  output.write(plain_frame({.kind = FrameKind::PackBegin}).bytes);

  std::uint64_t frames = 0;
  ReadOptions copying = options;
  copying.follow = false;
  copying.on_frame = [&](const FrameView& frame) {
    output.write(frame.bytes);
    ++frames;
  };
  RepairCollector collector;
  read_source(source, collector, copying);
  if (options.stop.stop_requested()) return {};

  // Otherwise packing would make a capture that lacks a whole process look complete.
  if (std::ranges::any_of(collector.repairs, &Repair::lost_data)) {
    copying.on_frame(plain_frame({.kind = FrameKind::PackLoss}).view());
  }
  output.write(plain_frame({.kind = FrameKind::PackEnd, .sequence = frames}).bytes);
  output.commit();
  return std::move(collector.repairs);
}

}  // namespace stepscope
