sandfleet_test(cost_model
  SOURCES budget_test.cpp capacity_test.cpp placer_test.cpp queueing_test.cpp replay_test.cpp
  LIBRARIES sandfleet_config sandfleet_cost_model)
