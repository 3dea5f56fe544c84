// Tells the core when torch.compile is at work. Needs the GIL.
#pragma once

namespace stepscope::python {

// With the frame of torch._guards.compile_context on top. The first says whether the second is due.
bool start_compilation();
void end_compilation();

}  // namespace stepscope::python
