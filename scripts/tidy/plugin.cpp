// The project's own clang-tidy checks. known_faults.cc shows what they must find.

#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>
#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace {

using namespace clang::ast_matchers;

// g++ 12 silently destroys a temporary twice when a braced list, a lambda or ?: shares an expression with co_await.
class CoroutineMiscompile : public clang::tidy::ClangTidyCheck {
 public:
  using ClangTidyCheck::ClangTidyCheck;

  std::optional<clang::TraversalKind> getCheckTraversalKind() const override {
    return clang::TK_IgnoreUnlessSpelledInSource;
  }

  void registerMatchers(MatchFinder* finder) override {
    const auto temporary = expr(anyOf(initListExpr(), conditionalOperator(), cxxStdInitializerListExpr()));
    const auto awaited = hasAncestor(coawaitExpr());
    finder->addMatcher(expr(temporary, anyOf(awaited, hasDescendant(coawaitExpr()))).bind("fault"), this);
    finder->addMatcher(lambdaExpr(awaited).bind("fault"), this);
  }

  void check(const MatchFinder::MatchResult& result) override {
    diag(result.Nodes.getNodeAs<clang::Expr>("fault")->getBeginLoc(),
         "g++ 12 miscompiles this beside co_await; build it in a named local first");
  }
};

// Keeps every check out of system headers. clang-tidy 19 would walk all of Asio and JSON for each source only to drop
// what it finds there, which makes it five times slower.
class SkipSystemHeaders : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> ours;
    // noload_decls() leaves out the precompiled header, which holds only system headers.
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->noload_decls()) {
      if (!context.getSourceManager().isInSystemHeader(declaration->getLocation())) ours.push_back(declaration);
    }
    context.setTraversalScope(ours);
  }
};

// Runs SkipSystemHeaders before any check. As a check of its own it would come too late for those that precede it.
class BeforeChecks : public clang::PluginASTAction {
 public:
  ActionType getActionType() override { return AddBeforeMainAction; }

  bool ParseArgs(const clang::CompilerInstance& /*compiler*/, const std::vector<std::string>& /*words*/) override {
    return true;
  }

  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& /*compiler*/,
                                                        llvm::StringRef /*file*/) override {
    return std::make_unique<SkipSystemHeaders>();
  }
};

class Module : public clang::tidy::ClangTidyModule {
 public:
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<CoroutineMiscompile>("sandfleet-coroutine-miscompile");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> kRegistration("sandfleet", "sandfleet's own checks");
const clang::FrontendPluginRegistry::Add<BeforeChecks> kBeforeChecks("skip-system-headers", "narrows the checks' walk");

}  // namespace
