#include "widgets/timeline/ruler.h"

#include <QStringList>

#include <array>

#include "widgets/shared/step_axis.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
constexpr std::int64_t kMinute = 60 * kSecond;
constexpr std::int64_t kHour = 60 * kMinute;
constexpr std::int64_t kDay = 24 * kHour;
constexpr double kMinTickGapPx = 76;

struct Unit {
  std::int64_t ns;
  const char* name;
};

constexpr std::array<Unit, 7> kUnits{{{1, "ns"},
                                      {1000, "µs"},
                                      {1'000'000, "ms"},
                                      {kSecond, "s"},
                                      {kMinute, "min"},
                                      {kHour, "h"},
                                      {kDay, "d"}}};
constexpr std::size_t kSecondUnit = 3;

QString in_unit(std::int64_t time_ns, const Unit& unit, bool force_decimal = false) {
  QString text = QString::number(time_ns / unit.ns);
  if (time_ns % unit.ns != 0) {
    text += u'.' + QString::number(unit.ns + (time_ns % unit.ns)).mid(1);
    while (text.endsWith(u'0')) text.chop(1);
  } else if (force_decimal) {
    text += QStringLiteral(".0");
  }
  return text + u' ' + QString::fromUtf8(unit.name);
}

std::size_t decimal_unit_for(std::int64_t time_ns) {
  std::size_t unit = 0;
  while (unit < kSecondUnit && kUnits[unit + 1].ns <= time_ns) ++unit;
  return unit;
}

std::int64_t tick_stride_ns(double least_ns) {
  if (least_ns <= 10 * kSecond) return round_up_to_nice(least_ns);
  for (const std::int64_t stride : {15 * kSecond, 30 * kSecond, kMinute, 2 * kMinute, 5 * kMinute,
                                    10 * kMinute, 30 * kMinute, kHour, 2 * kHour, 6 * kHour, 12 * kHour}) {
    if (static_cast<double>(stride) >= least_ns) return stride;
  }
  return round_up_to_nice(least_ns / kDay) * kDay;
}

}  // namespace

QString exact_time_text(std::int64_t time_ns) {
  if (time_ns == 0) return QStringLiteral("0");
  if (time_ns < 0) return u'-' + exact_time_text(-time_ns);
  if (time_ns < kMinute) return in_unit(time_ns, kUnits[decimal_unit_for(time_ns)]);
  QStringList parts;
  for (std::size_t unit = kUnits.size() - 1; unit >= kSecondUnit; --unit) {
    const std::int64_t part_ns = unit == kSecondUnit ? time_ns : time_ns - (time_ns % kUnits[unit].ns);
    if (part_ns > 0) parts << in_unit(part_ns, kUnits[unit]);
    time_ns -= part_ns;
  }
  return parts.join(u' ');
}

Ruler ruler_for(const TimeAxis& axis, std::int64_t origin_ns) {
  const std::int64_t stride_ns = tick_stride_ns(kMinTickGapPx * axis.ns_per_px());
  const std::int64_t begin_ns = std::max<std::int64_t>(0, axis.view.begin_ns - origin_ns);
  // Labels have at most one decimal, and what is coarser than their unit goes to the base.
  const std::size_t unit = decimal_unit_for(std::min(stride_ns, kSecond) * 10);
  const bool by_clock = stride_ns >= 10 * kSecond;
  const std::int64_t base_ns =
      begin_ns - (begin_ns % (by_clock ? std::max(kHour, stride_ns) : kUnits[unit + 1].ns));
  const std::int64_t shown_base_ns = stride_ns >= kHour ? 0 : base_ns;

  Ruler ruler{shown_base_ns > 0 ? exact_time_text(shown_base_ns) : QString()};
  const std::int64_t first_ns = (begin_ns + stride_ns - 1) / stride_ns * stride_ns;
  for (std::int64_t time_ns = first_ns; time_ns <= axis.view.end_ns - origin_ns; time_ns += stride_ns) {
    const std::int64_t offset_ns = time_ns - shown_base_ns;
    const QString label =
        by_clock ? exact_time_text(offset_ns) : in_unit(offset_ns, kUnits[unit], stride_ns < kUnits[unit].ns);
    ruler.ticks.push_back({origin_ns + time_ns, shown_base_ns > 0 ? u'+' + label : label});
  }
  return ruler;
}

}  // namespace stepscope
