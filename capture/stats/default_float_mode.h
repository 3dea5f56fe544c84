// For its lifetime the thread rounds to nearest, keeps subnormals and traps nothing. Afterwards the
// thread's own mode and exception flags are back, so the training code cannot tell that we computed.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace stepscope {

class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#ifdef __x86_64__
  // <cfenv> also saves the x87 unit, which costs more than measuring a small tensor.
  DefaultFloatMode() {
    if ((saved_ & ~kFlags) != kDefaultControl) _mm_setcsr(kDefaultControl);
  }
  ~DefaultFloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlags = _MM_EXCEPT_MASK;
  static constexpr unsigned kDefaultControl = _MM_MASK_MASK;
  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace stepscope
