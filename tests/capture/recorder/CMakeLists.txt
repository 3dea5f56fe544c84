stepscope_test(recorder_test SOURCES detail_budget_test.cpp drain_test.cpp LIBRARIES stepscope_recorder Threads::Threads)
