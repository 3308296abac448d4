sandfleet_test(cost_model
  SOURCES capacity_test.cpp queueing_test.cpp replay_test.cpp
  LIBRARIES sandfleet_cost_model)
