// The operations of Highway 1.1 that we use, also for 1.0, which Debian 12 and Ubuntu 24.04 have.
// Highway includes this once for each instruction set, and so it has its kind of guard.
#if defined(STEPSCOPE_NEWER_OPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STEPSCOPE_NEWER_OPS_INL_H
#undef STEPSCOPE_NEWER_OPS_INL_H
#else
#define STEPSCOPE_NEWER_OPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>

#if HWY_MAJOR > 1 || HWY_MINOR >= 1
namespace stepscope::HWY_NAMESPACE {
namespace newer = hwy::HWY_NAMESPACE;
}  // namespace stepscope::HWY_NAMESPACE
#else
HWY_BEFORE_NAMESPACE();
namespace stepscope::HWY_NAMESPACE::newer {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
HWY_INLINE auto lanes_of(D d, hn::Vec<D> vector) {
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> lanes;
  hn::StoreU(vector, d, lanes.data());
  return lanes;
}

template <class D>
HWY_INLINE auto ReduceSum(D d, hn::Vec<D> vector) {
  return hn::GetLane(hn::SumOfLanes(d, vector));
}

template <class D>
HWY_INLINE auto ReduceMin(D d, hn::Vec<D> vector) {
  return std::ranges::min(lanes_of(d, vector));
}

template <class D>
HWY_INLINE auto ReduceMax(D d, hn::Vec<D> vector) {
  return std::ranges::max(lanes_of(d, vector));
}

template <class D>
HWY_INLINE hn::Vec<D> LoadN(D d, const hn::TFromD<D>* data, std::size_t count) {
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> lanes{};
  std::memcpy(lanes.data(), data, std::min(count, lanes.size()) * sizeof(*data));
  return hn::LoadU(d, lanes.data());
}

template <class V, class M>
HWY_INLINE V MaskedAddOr(V otherwise, M mask, V first, V second) {
  return hn::IfThenElse(mask, hn::Add(first, second), otherwise);
}

#if HWY_TARGET != HWY_SCALAR
template <class D, class V>
HWY_INLINE hn::Vec<D> PromoteLowerTo(D d, V vector) {
  return hn::PromoteTo(d, hn::LowerHalf(hn::Half<hn::DFromV<V> >(), vector));
}

template <class D, class V>
HWY_INLINE hn::Vec<D> PromoteUpperTo(D d, V vector) {
  return hn::PromoteTo(d, hn::UpperHalf(hn::Half<hn::DFromV<V> >(), vector));
}

// Only for values that fit.
template <class D, class V>
HWY_INLINE hn::Vec<D> ReorderDemote2To(D d, V first, V second) {
  return hn::ConcatEven(d, hn::BitCast(d, second), hn::BitCast(d, first));
}
#endif

}  // namespace stepscope::HWY_NAMESPACE::newer
HWY_AFTER_NAMESPACE();
#endif

#endif
