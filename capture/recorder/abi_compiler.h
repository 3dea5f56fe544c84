/* The part of the C ABI through which a front end reports compilations. They are kept in light steps too. */
#pragma once

#include "capture/recorder/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `earlier`: how often the subject was compiled before. Says whether its end is due; not inside another. */
SS_API bool ss_compilation_begin(const char* subject, uint32_t earlier);
SS_API void ss_compilation_end(void);

#ifdef __cplusplus
}
#endif
