#include "model/export/pack.h"

#include <algorithm>
#include <map>

#include "model/format/pack_repair.h"
#include "model/format/stream_encoder.h"

namespace stepscope {
namespace {

// Copies a capture's frames as they are. A trace has none, so its records are encoded.
class Packer final : public RecordSink {
 public:
  explicit Packer(OutputFile& output) : output_(output) {
    output_.write(plain_frame({.kind = FrameKind::PackBegin}).bytes);
  }

  void encode_records() { encodes_records_ = true; }

  void write(const FrameView& frame) {
    output_.write(frame.bytes);
    ++frames_;
  }

  void add(StreamId stream, Definitions definitions) override {
    is_of_a_trace_ = is_of_a_trace_ || (definitions.process && definitions.process->trace);
    encode(stream, std::move(definitions));
  }
  void add(StreamId stream, Summary summary) override { encode(stream, std::move(summary)); }
  void add(StreamId stream, Detail detail) override { encode(stream, std::move(detail)); }
  void add(Repair repair) override { repairs_.push_back(std::move(repair)); }

  // A capture's damage mostly shows again when its copy is read. What was mended in a trace would not.
  std::vector<Repair> finish() {
    if (is_of_a_trace_) {
      for (const Repair& repair : repairs_) write(encode_repair(repair).view());
    } else if (std::ranges::any_of(repairs_, &Repair::lost_data)) {
      // Otherwise packing would make a capture that lacks a whole process look complete.
      write(plain_frame({.kind = FrameKind::PackLoss}).view());
    }
    output_.write(plain_frame({.kind = FrameKind::PackEnd, .sequence = frames_}).bytes);
    output_.commit();
    return std::move(repairs_);
  }

 private:
  template <typename Records>
  void encode(StreamId stream, Records&& records) {
    if (!encodes_records_) return;
    StreamEncoder& encoder = encoders_.try_emplace(stream, stream).first->second;
    for (const Frame& frame : encoder.encode(std::forward<Records>(records))) write(frame.view());
  }

  OutputFile& output_;
  std::uint64_t frames_ = 0;
  bool encodes_records_ = false;
  bool is_of_a_trace_ = false;
  std::map<StreamId, StreamEncoder> encoders_;
  std::vector<Repair> repairs_;
};

}  // namespace

std::vector<Repair> pack_capture(const std::string& source, const std::string& output_path,
                                 Overwrite overwrite, const ReadOptions& options) {
  OutputFile output(output_path, overwrite);
  output.make_private();
  Packer packer(output);
  if (is_trace(source)) packer.encode_records();
  ReadOptions copying = options;
  copying.follow = false;
  copying.skips_tensors = true;
  copying.most_exact_bytes = UINT64_MAX;
  copying.on_frame = [&](const FrameView& frame) { packer.write(frame); };
  read_source(source, packer, copying);
  if (options.stop.stop_requested()) return {};
  return packer.finish();
}

}  // namespace stepscope
