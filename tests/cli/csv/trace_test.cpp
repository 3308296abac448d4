#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "tests/cli/csv/text_file.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using test::trace_in;
using testing::StartsWith;

struct TraceCase {
  const char* behaviour;
  std::string text;
  const char* expected;
  TraceOptions options{};
};

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (; times > 0; --times) all += text;
  return all;
}

TEST(Trace, ReadsColumnsAndUnits) {
  const TraceCase cases[] = {
      {"durations are optional", "arrival_s\n0\n1.5", "0 1500"},
      {"rows are sorted, and ties keep their order", "arrival_s,duration_s\n2,9\n1,5\n1,0\n",
       "1000+5000 1000+0 2000+9000"},
      {"other columns are ignored", "id,duration_s,note,arrival_s\n7,2,\"a,\n\"\"b\",1\n8,3,5\" disk,2\n",
       "1000+2000 2000+3000"},
      {"a title gives the unit", "Arrival (min),durationMs\n1,250\n", "60000+250"},
      {"a cell's unit comes first", "arrival_s,duration_s\n1,250 ms\n2,1:02:03.5\n", "1000+250 2000+3723500"},
      {"the likelier name wins", "timestamp,arrival_s\nsoon,3\n", "3000"},
      {"flags name columns and units",
       "arrival_s,At,Took\n9,2,3\n",
       "2+180000",
       {.time_column = "at", .duration_column = "Took", .time_unit = 1ms, .duration_unit = 1min}},
      {"a sep= line", "sep=:\narrival_s:duration_s\n1:2\n", "1000+2000"},
      {"details above the header", "Date,2026-03-01\nRows,1\narrival_s\n4\n", "4000"},
      {"a total without a time", "arrival_s,duration_s\n1,2\nTotal,2\n", "1000+2000"},
      {"a total that sums the times", "job,arrival_s\na,1\nb,2\nTotal,3\n", "1000 2000"},
      {"a grand total", "job,arrival_s\na,1\nGrand Total,1\n", "1000"},
      {"a name that starts like a total", "job,arrival_s\ntotal_sales,1\n", "1000"},
      {"a title that names a column", "Date,March\narrival_s,duration_s\n1,2\n", "1000+2000"},
      {"unused dates may be many", "date,date_utc,arrival_s\na,b,1\n", "1000"},
      {"a flag settles time against date", "date,time_ms\n2026-03-01,5\n", "5", {.time_column = "time_ms"}},
      {"two exports joined", "arrival_s\n1\n\ufeffarrival_s\n2\n", "1000 2000"},
      {"a later number shows the decimal mark", "arrival_s;duration_s\n1.234;1\n2000;0,5\n",
       "1234000+1000 2000000+500"},
      {"a later number overrules the separator", "arrival_s;duration_s\n1,234;0.5\n", "1234000+500"},
      {"a flag gives the decimal mark",
       "arrival_s\n\"1,234\"\n",
       "1234",
       {.notation = {.decimal_mark = DecimalMark::comma}}},
  };
  for (const auto& [behaviour, text, expected, options] : cases)
    EXPECT_EQ(trace_in(text, options), expected) << behaviour;
}

TEST(Trace, ReadsOneInstantInEveryNotation) {
  for (const std::string cell :
       {"2026-03-21T14:30:00Z", "2026-03-21 14:30", "2026-03-21T16:00:00.000+01:30", "2026-03-21 09:30:00 -0500",
        "20260321T143000Z", "2026/3/21 14:30:00 UTC", "21.03.2026 14:30", "3/21/26 2:30 PM",
        "21/Mar/2026:14:30:00 +0000", "\"March 21, 2026 2:30 pm\"", "1774103400", "1774103400000", "1774103400000000",
        "1774103400000000000"}) {
    EXPECT_EQ(trace_in("timestamp\n" + cell), "2026-03-21T14:30:00Z 0") << cell;
  }
}

TEST(Trace, PlacesDates) {
  const TraceOptions berlin{.calendar = Calendar("Europe/Berlin")};
  const TraceCase cases[] = {
      {"the earliest is the start", "ts\n2026-03-01 00:00:02.25\n2026-03-01 00:00:01\n", "2026-03-01T00:00:01Z 0 1250"},
      {"date and time apart", "Date,Time\n2026-03-01,12:05 AM\n", "2026-03-01T00:05:00Z 0"},
      {"a later date shows the order", "ts\n12/03/2026 0:00\n13/03/2026 0:00\n", "2026-03-12T00:00:00Z 0 86400000"},
      {"a flag gives the order",
       "ts\n01/02/2026 0:00\n",
       "2026-01-02T00:00:00Z 0",
       {.notation = {.date_order = DateOrder::month_first}}},
      {"a spreadsheet's date numbers", "ts\n46082.5\n", "2026-03-01T12:00:00Z 0", {.time_unit = 24h}},
      {"clocks go forward", "ts\n2026-03-29 01:59\n2026-03-29 03:00\n", "2026-03-29T00:59:00Z 0 60000", berlin},
      {"a repeated hour is the first", "ts\n2026-10-25 02:30\n", "2026-10-25T00:30:00Z 0", berlin},
      {"a title's UTC overrules the zone", "Time (UTC)\n2026-03-01 12:00\n", "2026-03-01T12:00:00Z 0", berlin},
  };
  for (const auto& [behaviour, text, expected, options] : cases)
    EXPECT_EQ(trace_in(text, options), expected) << behaviour;
}

TEST(Trace, RefusesABadFigureByLineAndColumn) {
  const std::pair<std::string, std::string> cases[] = {
      {"-1", "is negative"},
      {"−0.5", "is negative"},
      {"NaN", "is not a finite number"},
      {"-inf", "is not a finite number"},
      {"1e999", "is not a finite number"},
      {"12abc", "is n"},
      {"0x10", "is n"},
      {"1.2.3", "is n"},
  };
  for (const auto& [cell, complaint] : cases) {
    EXPECT_THAT(trace_in("arrival_s,duration_s\n0,1\n" + cell + ",1\n"),
                StartsWith("line 3: \"" + cell + "\" in column \"arrival_s\" " + complaint));
    EXPECT_THAT(trace_in("arrival_s,duration_s\n0,1\n1," + cell + "\n"),
                StartsWith("line 3: \"" + cell + "\" in column \"duration_s\" " + complaint));
  }
}

TEST(Trace, RefusesWhatIsBrokenOrAmbiguous) {
  const TraceCase cases[] = {
      {"nothing", "\n,,\n", "line 2: there is no column"},
      {"no bytes", "", "it is empty"},
      {"UTF-16", "\xff\xfet\0s\0"s, "it is not UTF-8 text"},
      {"only a header", "arrival_s\n", "line 1: there are no rows"},
      {"no header", "1,2\n3,4\n", "line 1: there is no column of arrival times"},
      {"two likely columns", "ts,start\n1,2\n", R"(line 1: both "ts" and "start" may hold)"},
      {"a time that may be a duration", "date,time_ms\n2026-03-01 14:30,5\n", R"(line 1: both "date" and "time_ms")"},
      {"a second header that differs", "arrival_s,duration_s\n1,2\narrival_s,duration_ms\n3,4\n", "line 3: "},
      {"a flag names no column", "ts\n1\n", R"(line 1: --time-column is "at", but)", {.time_column = "at"}},
      {"one column for both", "ts\n1\n", "line 1: one column cannot", {.duration_column = "ts"}},
      {"a short row", "arrival_s,duration_s\n1\n", R"(line 2: column "duration_s" is empty)"},
      {"unquoted decimal commas", "arrival_s,duration_s\n1,5,2,5\n", "line 2: the row has 4 cells"},
      {"an open quote", "arrival_s,note\n1,a\n2,\"b\n3,c\n", "line 3: a quote is opened"},
      {"a stray quote", "arrival_s,note\n1,\"a\n2,\"b\n", "line 2: a quoted cell goes on"},
      {"lines are counted as an editor does", "Log\r\n\r\narrival_s,note\r\n1,\"a\r\nb\"\r\n\r\nx,\r\n",
       "line 7: \"x\""},
      {"no unit of time", "ts\n5\n", R"(line 2: "5" in column "ts" has no unit)"},
      {"no unit of duration", "arrival_s,duration\n1,5\n", R"(line 2: "5" in column "duration" has no unit)"},
      {"the wrong unit", "arrival_s\n1774103400000\n", R"(line 2: "1774103400000" in column "arrival_s" is too large)"},
      {"lost digits", "ts\n1.77236E+12\n", R"(line 2: "1.77236E+12" in column "ts" was shortened)"},
      {"digits lost by printf", "ts\n1.7741e+09\n", R"(line 2: "1.7741e+09" in column "ts" was shortened)"},
      {"decimals or thousands", "arrival_s;x\n1.234;\n", R"(line 2: "1.234" in column "arrival_s" may have decimals)"},
      {"two decimal marks", "arrival_s;x\n1,5;\n2.5;\n", R"(line 3: "2.5" in column "arrival_s" does not have)"},
      {"day or month", "ts\n1/2/26 0:00\n", R"(line 2: "1/2/26 0:00" in column "ts" may start with the day)"},
      {"two date orders", "ts\n13/2/26 0:00\n2/13/26 0:00\n",
       R"(line 3: "2/13/26 0:00" in column "ts" does not start)"},
      {"no such day", "ts\n2026-02-30 0:00\n", R"(line 2: "2026-02-30 0:00" in column "ts" is not a day)"},
      {"counts among dates", "arrival_s\n1774103400\n5\n", R"(line 3: "5" in column "arrival_s" counts from)"},
      {"only days", "date\n2026-03-01\n", R"(line 1: column "date" has only days)"},
      {"a skipped hour",
       "ts\n2026-03-29 2:30\n",
       R"(line 2: "2026-03-29 2:30" in column "ts" is a time that)",
       {.calendar = Calendar("Europe/Berlin")}},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_THAT(trace_in(text, options), StartsWith(expected)) << behaviour;
  }
}

TEST(Trace, StatesTheLimitThatAFileIsPast) {
  const TraceCase cases[] = {
      {"columns", "arrival_s" + repeated(",x", 16'384) + "\n1\n", "limit of 16,384 columns"},
      {"a row's bytes", "arrival_s,note\n1,\"" + repeated("0123456789abcdef\n", 1 << 20), "limit of 16 MiB"},
      {"lines, before any is parsed", "arrival_s\nx\n2\n3\n", "limit of 3 lines", {.most_lines = 3}},
      {"lines that end in CR", "arrival_s\r1\r2\r3\r", "limit of 3 lines", {.most_lines = 3}},
      {"a duration", "arrival_s,duration_d\n0,367\n", "limit of 366 days"},
      {"years", "ts\n1989-12-31 23:59\n", "years 1990 to 2099"},
  };
  for (const auto& [behaviour, text, expected, options] : cases) {
    EXPECT_THAT(trace_in(text, options), testing::HasSubstr(expected)) << behaviour;
  }
}

TEST(Trace, KeepsRowsAndLinesWholeInALongFile) {
  // Rows of an odd length meet the ends of the reader's chunks at every byte.
  const std::string text = "arrival_s,note\r\n" + repeated("12,\"a\r\nb\"\r\n", 80'000);
  EXPECT_TRUE(trace_in(text) + " " == repeated("12000 ", 80'000));
  EXPECT_THAT(trace_in(text + "x\r\n"), StartsWith("line 160002: "));
}

TEST(Trace, ReportsProgressWhileItSearchesForTheDateOrder) {
  const std::string text = "ts\n" + repeated("1/2/26 0:00\n", 50'000);
  std::size_t furthest = 0;
  const auto note = [&](std::size_t done, std::size_t /*total*/) { furthest = done; };
  EXPECT_THAT(trace_in(text, {.progress = note}), StartsWith("line 2: "));
  EXPECT_EQ(furthest, text.size());
}

TEST(Trace, ReportsProgressUpToTheFilesSize) {
  const std::string text = "arrival_s\n" + repeated("1\n", 200'000);
  std::vector<std::size_t> reports;
  const auto note = [&](std::size_t done, std::size_t total) {
    EXPECT_EQ(total, text.size());
    reports.push_back(done);
  };
  EXPECT_THAT(trace_in(text, {.progress = note}), StartsWith("1000 "));
  ASSERT_GT(reports.size(), 3U);
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back(), text.size());
}

}  // namespace
}  // namespace sandfleet
