#include "services/builds/step_scripts.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdio>
#include <memory>

#include "os/files.hpp"
#include "services/builds/build_log.hpp"
#include "services/sandboxes/scripts.hpp"

namespace sandfleet {
namespace {

std::string printed_by_shell(const std::string& script) {
  // NOLINTNEXTLINE(cert-env33-c): the shell is what judges the quoting.
  const std::unique_ptr<FILE, int (*)(FILE*)> shell(::popen(script.c_str(), "r"), ::pclose);
  return read_all(::fileno(shell.get()), "the shell's output");
}

// No letter and no brace, so no variable, and no command that a fault of the quoting could run.
rc::Gen<std::string> awkward_text() {
  return rc::gen::container<std::string>(rc::gen::elementOf(std::string("'\"\\$`()!#;&| \t\n%1\xC3\xA9")));
}

TEST(StepScripts, AShellReadsATenantsTextAsItWasWritten) {
  EXPECT_TRUE(rc::check([] {
    const std::string text = *awkward_text();
    RC_ASSERT(printed_by_shell("printf %s " + shell_word(text)) == text);
    const BuildPlan plan{.steps = {EnvStep{{{"FIRST", text}, {"SECOND", "<$FIRST ${FIRST}>"}}}}};
    const std::string exports = write_scripts(plan, "user", "/home/user").exports;
    RC_ASSERT(printed_by_shell(exports + R"(printf %s "$SECOND")") == "<" + text + " " + text + ">");
  }));
}

TEST(StepScripts, TheFolderFollowsTheUserUntilOneIsChosen) {
  const struct {
    const char* behaviour;
    std::vector<BuildStep> steps;
    const char* folder;
  } cases[] = {
      {"a user brings its home", {UserStep{"app:staff"}}, "/home/app"},
      {"root has its own", {UserStep{"root"}}, "/root"},
      {"a number has none", {UserStep{"1234"}}, "/"},
      {"a path begins at the present folder", {FolderStep{"a/"}, FolderStep{"../b"}}, "/home/user/b"},
      {"variables are replaced", {EnvStep{{{"TOP", "$HOME/a"}}}, FolderStep{"${TOP}b/$USER"}}, "/home/user/ab/user"},
      {"a chosen folder stays", {FolderStep{"/srv"}, UserStep{"root"}}, "/srv"},
  };
  for (const auto& [behaviour, steps, folder] : cases)
    EXPECT_EQ(write_scripts({.steps = steps}, "user", "/home/user").work_folder, folder) << behaviour;
}

TEST(LineCutter, GivesTheSameLinesHoweverTheOutputArrives) {
  EXPECT_TRUE(rc::check([] {
    const auto pieces = *rc::gen::container<std::vector<std::string>>(awkward_text());
    LineCutter piecewise;
    std::vector<std::string> lines;
    std::string whole;
    for (const std::string& piece : pieces) {
      std::ranges::move(piecewise.cut(piece), std::back_inserter(lines));
      whole += piece;
    }
    RC_ASSERT(lines == LineCutter().cut(whole));
  }));
}

}  // namespace
}  // namespace sandfleet
