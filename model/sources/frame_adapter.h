// Where the frames of every source meet: drops repeats, restores order, decodes, and accounts for gaps.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "model/format/frame.h"
#include "model/format/messages.h"
#include "model/format/record_sink.h"
#include "model/format/sequence_set.h"
#include "model/index/page.h"

namespace stepscope {

class FrameAdapter {
 public:
  FrameAdapter(RecordSink& sink, std::function<void(const FrameView&)> on_frame, bool skips_tensors)
      : sink_(sink), on_frame_(std::move(on_frame)), skips_tensors_(skips_tensors) {}

  // A frame that comes before its turn is held, within a limit, in case those before it turn up.
  // With an origin, the sink may let detail go and read it again.
  void add(const FrameView& frame, const DetailPlace& place = {});
  // In place of their frames. False if the frames of some must be read after all.
  bool add_pages(StreamId stream, std::span<const IndexedPage> pages,
                 const std::shared_ptr<const DetailOrigin>& origin);
  std::size_t detail_budget_bytes() const { return sink_.detail_budget_bytes(); }
  // Delivers what is held, giving up on the frames that it waits for.
  void release(StreamId stream);
  void release_all();
  // Once, at the end: tells the sink about the frames that never came or could not be used.
  void report_gaps();

  Cursor cursor(StreamId stream) const;
  // True if a segment with just these frames would add nothing.
  bool has_all(StreamId stream, FrameKind kind, std::uint64_t begin, std::uint64_t end) const;
  bool has_delivered() const { return has_delivered_; }
  std::uint64_t undecodable_frames() const { return undecodable_frames_; }
  std::uint64_t newer_format_frames() const { return newer_format_frames_; }

 private:
  struct Stream {
    std::map<FrameKind, SequenceSet> taken;  // Delivered, or found undecodable.
    std::map<std::pair<FrameKind, std::uint64_t>, Frame> held;
    std::map<std::uint64_t, DetailPlace> held_places;  // Of the Detail frames among them.
    std::size_t held_bytes = 0;
    // How many frames are known to exist, from the frames that came after them.
    std::uint64_t expected_definitions = 0;
    std::uint64_t expected_details = 0;
    std::uint64_t lost_before_compaction = 0;

    const SequenceSet& taken_of(FrameKind kind) const;
    bool is_known(const FrameHeader& header) const;
    bool is_due(const FrameHeader& header) const;
  };

  void add_retained(Stream& stream, const FrameView& frame);
  static void pass_over(Stream& stream, FrameKind kind, std::uint64_t end);  // The frames before `end`.
  bool take_history(Stream& stream, const FrameHeader& header, std::string_view payload);
  bool take_evicted(Stream& stream, const FrameHeader& header, std::string_view payload);
  void deliver_held(Stream& stream, bool even_if_early);
  void deliver(Stream& stream, const FrameView& frame, DetailPlace place = {});
  bool decode(Stream& stream, const FrameView& frame, const DetailPlace& place);

  RecordSink& sink_;
  std::function<void(const FrameView&)> on_frame_;
  bool skips_tensors_;
  Decompressor decompressor_;
  std::map<StreamId, Stream> streams_;
  bool has_delivered_ = false;
  std::uint64_t undecodable_frames_ = 0;
  std::uint64_t newer_format_frames_ = 0;
};

}  // namespace stepscope
