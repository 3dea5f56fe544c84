stepscope_qt_test(tables_test
  SOURCES tables_test.cpp
  LIBRARIES stepscope_autograd_view stepscope_inspector_view stepscope_modules_view stepscope_operators_view
            stepscope_optimizers_view stepscope_test_support)
