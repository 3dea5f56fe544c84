// How compacted steps are described and marked, in every view alike.
#pragma once

#include <QRect>
#include <QString>

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "model/format/digest.h"
#include "model/store/step_log.h"

class QPainter;

namespace stepscope {

class StepAxis;

QString bucket_name(const CompactedSteps& bucket);  // "steps 4096–8191"
QString why_compacted(const CompactedSteps& bucket);

// The step's own value if it had an extreme, and otherwise the range that it lay in. Empty if there is none.
QString digest_label(const ValueDigest& values, std::int64_t step,
                     const std::function<QString(double)>& format);

// What is still known of one step of the bucket: labels in lower case, with their texts.
std::vector<std::pair<QString, QString>> compacted_facts(const CompactedSteps& bucket, std::int64_t step);

// A hatched ribbon under the plot. Buckets that are wide enough to pass for steps are also veiled.
void paint_compacted_steps(QPainter& painter, const StepAxis& axis, const StepLog& steps, const QRect& plot);

}  // namespace stepscope
