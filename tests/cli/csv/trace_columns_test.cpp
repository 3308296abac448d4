// Traces with runs' sizes, counts of runs, rounded times and stray rows.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "tests/cli/csv/text_file.hpp"

namespace sandfleet {
namespace {

using testing::StartsWith;

struct ColumnCase {
  const char* behaviour;
  std::string text;
  const char* expected;
  TraceOptions options{};
};

// Each run's vCPUs and GiB, written as "2x0.5 1x4".
std::string sizes_in(std::string_view text, const TraceOptions& options) {
  return test::outcome_of(text, [&](const std::string& path) {
    std::string shown;
    for (const Trace::Arrival& run : read_trace(path, options).arrivals) {
      shown += fmt::format("{}{}x{}", shown.empty() ? "" : " ", run.size.vcpus, run.size.memory_gib);
    }
    return shown;
  });
}

// The runs in each minute that has any, and the span in seconds if the trace has one, written as "0:3 2:1 over 180".
std::string runs_by_minute(std::string_view text, const TraceOptions& options) {
  return test::outcome_of(text, [&](const std::string& path) {
    const Trace trace = read_trace(path, options);
    std::map<std::int64_t, int> runs;
    for (const Trace::Arrival& run : trace.arrivals) ++runs[run.at / std::chrono::minutes(1)];
    std::string shown;
    for (const auto& [minute, count] : runs) shown += fmt::format("{}{}:{}", shown.empty() ? "" : " ", minute, count);
    return trace.span ? fmt::format("{} over {}", shown, to_seconds(*trace.span)) : shown;
  });
}

std::string rows_every(int seconds, int from, int count) {
  std::string rows;
  for (int row = 0; row < count; ++row) rows += fmt::format("{}\n", from + row * seconds);
  return rows;
}

TEST(TraceSizes, AreReadForEachRun) {
  const ColumnCase cases[] = {
      {"none", "arrival_s\n1\n", "0x0"},
      {"they follow their rows", "arrival_s,vcpus,memory_gib\n2,8,16\n1,0.5,0.25\n", "0.5x0.25 8x16"},
      {"a title gives the unit", "arrival_s,CPU count,Memory (MiB)\n1,2,512\n", "2x0.5"},
      {"bytes", "arrival_s,memoryBytes\n1,268435456\n", "0x0.25"},
      {"Kubernetes' notation", "arrival_s,cpu,memory\n1,500m,512Mi\n2,2 vCPU,2 GB\n", "0.5x0.5 2x2"},
      {"empty cells", "arrival_s,vcpus,memory_gb\n1,,\n2,4,\n", "0x0 4x0"},
      {"decimal commas", "arrival_s;vcpus;memory\n1;0,5;1,5 GB\n", "0.5x1.5"},
      {"measures of use are not sizes", "arrival_s,CPU %,cpu_ms,peak_memory_bytes\n1,45,9,5\n", "0x0"},
      {"flags", "arrival_s,c,m\n1,2,3\n", "2x3", {.cpu_column = "c", .memory_column = "m", .memory_unit_gib = 1}},
      {"columns left out", "arrival_s,cpu,ram\n1,arm,x\n", "0x0", {.cpu_column = "none", .memory_column = "none"}},
  };
  for (const auto& [behaviour, text, expected, options] : cases)
    EXPECT_EQ(sizes_in(text, options), expected) << behaviour;
}

TEST(TraceSizes, AreRefusedIfUnclear) {
  const ColumnCase cases[] = {
      {"no unit", "arrival_s,memory\n1,512\n", R"(line 2: "512" in column "memory" has no unit)"},
      {"the wrong unit", "arrival_s,memory_gib\n1,536870912\n", R"(line 2: "536870912" in column "memory_gib" is not)"},
      {"a share", "arrival_s,cpu\n1,45%\n", R"(line 2: "45%" in column "cpu" is not a number of vCPUs)"},
      {"a time", "arrival_s,cpu\n1,45ms\n", R"(line 2: "45ms" in column "cpu" is not a number of vCPUs)"},
      {"perhaps vCPUs", "arrival_s,num_vcpus\n1,8\n", R"(line 1: column "num_vcpus" may hold the vCPUs)"},
      {"perhaps memory", "arrival_s,sandbox_memory_gib\n1,8\n", R"(line 1: column "sandbox_memory_gib" may hold)"},
      {"no CPU", "arrival_s,vcpus\n1,0\n", R"(line 2: "0" in column "vcpus" is not from)"},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_THAT(sizes_in(text, options), StartsWith(expected)) << behaviour;
  }
}

TEST(TraceCounts, StandForThatManyRuns) {
  const ColumnCase cases[] = {
      {"each row covers its step", "arrival_s,count\n0,300\n60,200\n120,100\n", "0:300 1:200 2:100 over 180"},
      {"quiet steps count", "arrival_s,runs\n600,0\n660,5\n720,0\n", "1:5 over 180"},
      {"steps may be missing", "arrival_s,requests\n0,2\n180,3\n300,4\n", "0:2 3:3 5:4 over 360"},
      {"several rows for a step", "arrival_s,count\n0,2\n0,3\n60,4\n", "0:5 1:4 over 120"},
      {"irregular rows are batches", "arrival_s,count\n0,2\n59,3\n301,4\n", "0:5 5:4"},
      {"single runs stay", "arrival_s,count\n0,1\n600,1\n", "0:1 10:1"},
      {"a total", "job,arrival_s,count\na,0,2\nb,60,3\nTotal,60,5\n", "0:2 1:3 over 120"},
      {"a column left out", "arrival_s,count\n0,7\n60,8\n", "0:1 1:1", {.count_column = "none"}},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_EQ(runs_by_minute(text, options), expected) << behaviour;
  }
}

TEST(TraceCounts, AreRefusedIfUnclear) {
  const ColumnCase cases[] = {
      {"a fraction", "arrival_s,count\n0,1.5\n", R"(line 2: "1.5" in column "count" is not a whole number)"},
      {"an empty cell", "arrival_s,count\n0,\n", R"(line 2: column "count" is empty)"},
      {"no runs", "arrival_s,count\n0,0\n", R"(line 1: column "count" counts no runs)"},
      {"executions", "arrival_s,num_executions\n0,9\n", R"(line 1: column "num_executions" may hold the counts)"},
      {"requests", "arrival_s,total_requests\n0,9\n", R"(line 1: column "total_requests" may hold the counts)"},
      {"a rate", "arrival_s,runs_per_hour\n0,9\n", R"(line 1: column "runs_per_hour" may hold the counts)"},
      {"a bare figure", "arrival_s,Sum\n0,9\n", R"(line 1: column "Sum" may hold the counts)"},
      {"too many", "arrival_s,count\n0,1e12\n", R"(line 1: column "count" counts more than the limit)"},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_THAT(runs_by_minute(text, options), StartsWith(expected)) << behaviour;
  }
}

TEST(RoundedTimes, AreSpreadWithinTheirStep) {
  const struct {
    const char* behaviour;
    const char* times;
    int step_s;  // 0 if the runs stay where they are.
    TraceOptions options{};
  } cases[] = {
      {"minutes", "0\n0\n60\n", 60},
      {"hours", "0\n0\n3600\n", 3600},
      {"one time has seconds", "0\n0\n60\n61\n", 0},
      {"batches every quarter of an hour", "0\n0\n900\n900\n", 0},
      {"exact on request", "0\n0\n60\n", 0, {.has_exact_times = true}},
  };
  for (const auto& each : cases) {
    const auto check = [&](const std::string& path) {
      const Duration second_run = read_trace(path, each.options).arrivals[1].at;
      EXPECT_LE(to_seconds(second_run), each.step_s) << each.behaviour;
      EXPECT_GE(to_seconds(second_run), each.step_s / 60.0) << each.behaviour;
      return std::string();
    };
    EXPECT_EQ(test::outcome_of(std::string("arrival_s\n") + each.times, check), "");
  }
}

TEST(StrayRows, AreRefusedByLineUnlessTheSilenceIsOrdinary) {
  constexpr int kDay = 86'400;
  const std::string a_day = rows_every(300, 400 * kDay, 288);
  const ColumnCase cases[] = {
      {"a year early", "arrival_s\n3024000\n" + a_day, "line 2: this row is 365 days before"},
      {"late, in any order", "arrival_s\n" + a_day + "40000000\n" + a_day, "line 290: this row is 62 days after"},
      {"a few", "arrival_s\n9\n5\n7\n" + a_day, "line 3: this row and 2 more are 400 days before"},
      {"more than a few", "arrival_s\n" + rows_every(60, 0, 40) + a_day, "line 2: this row and 39 more are 400 days"},
      {"most of a day early", "arrival_s\n" + rows_every(1, 399 * kDay + 7200, 1) + a_day, "line 2: this row is 22.0"},
      {"a night within a day", "arrival_s\n0\n" + rows_every(300, 25'200, 190), "0:1 "},
      {"a night like the next", "arrival_s\n0\n" + rows_every(300, 57'600, 96) + rows_every(300, 144'000, 96), "0:1 "},
      {"hours before a short trace", "arrival_s\n0\n" + rows_every(1, 36'000, 600), "line 2: this row is 10.0 hours"},
      {"weeks before a month", "arrival_s\n0\n" + rows_every(3600, 20 * kDay, 720), "line 2: this row is 20 days"},
      {"kept on request", "arrival_s\n0\n" + a_day, "0:1 ", {.keeps_stray_rows = true}},
      {"a weekend", "arrival_s\n" + rows_every(1800, 0, 240) + rows_every(1, 7 * kDay, 1), "0:1 "},
      {"two busy days far apart", "arrival_s\n" + rows_every(300, 0, 288) + a_day, "0:1 "},
      {"a thin trace", "arrival_s\n0\n" + rows_every(3600, 30'000, 6), "0:1 "},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_THAT(runs_by_minute(text, options), StartsWith(expected)) << behaviour;
  }
}

}  // namespace
}  // namespace sandfleet
