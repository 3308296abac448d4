// A Java context: runs cells one after another in one JShell, within this process.
// services/sandboxes/kernel_messages.hpp has the protocol. It is run from source, so it needs no build.
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Field;
import java.security.SecureRandom;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import jdk.jshell.Diag;
import jdk.jshell.EvalException;
import jdk.jshell.JShell;
import jdk.jshell.JShellException;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.SourceCodeAnalysis.Completeness;
import jdk.jshell.SourceCodeAnalysis.CompletionInfo;
import jdk.jshell.UnresolvedReferenceException;

public class Kernel {
  private static final int MOST_TEXT = 1_000_000;
  private static final int PART_LENGTH = 240;
  private static final List<String> IMPORTS = List.of(
      "io", "math", "net", "nio.file", "util", "util.concurrent", "util.function", "util.regex", "util.stream");

  /** What ends a cell early. */
  private static class CellError extends Exception {
    final String name;
    final String trace;

    CellError(String name, String value, String trace) {
      super(value);
      this.name = name;
      this.trace = trace;
    }
  }

  // Messages have streams of their own, as a cell may close or replace System.out.
  private final FileOutputStream outMessages = new FileOutputStream(FileDescriptor.out);
  private final FileOutputStream errMessages = new FileOutputStream(FileDescriptor.err);
  private final PrintStream out = cellStream(outMessages);
  private final PrintStream err = cellStream(errMessages);
  private final JShell shell = JShell.builder().executionEngine("local").build();
  private final BlockingQueue<String[]> requests = new LinkedBlockingQueue<>();
  private volatile boolean isInterrupted;

  public static void main(String[] arguments) throws Exception {
    new Kernel().serve();
  }

  private static PrintStream cellStream(FileOutputStream descriptor) {
    return new PrintStream(new BufferedOutputStream(descriptor), true, UTF_8) {
      @Override
      public void close() {
        flush();
      }
    };
  }

  private void serve() throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, US_ASCII));
    System.setIn(InputStream.nullInputStream());
    System.setOut(out);
    System.setErr(err);
    System.getenv().forEach(System.getProperties()::putIfAbsent);  // E2B's Java cells find their variables there.
    for (String name : IMPORTS) shell.eval("import java." + name + ".*;");
    new Thread(() -> readRequests(input)).start();
    while (true) {
      String[] words = requests.take();
      if (words[0].equals("cell")) {
        runCell(words);
      } else {
        if (words[2].equals("true")) reseed();
        sendOnBothStreams("{\"type\":\"synced\",\"text\":\"" + words[1] + "\"}");
      }
    }
  }

  // Interrupts are requests too, so one that comes too late is read before the next cell, and cannot reach it.
  private void readRequests(BufferedReader input) {
    try {
      for (String line; (line = input.readLine()) != null;) {
        if (line.equals("interrupt end")) {
          isInterrupted = true;
          shell.stop();
        } else if (line.endsWith(" end")) {  // Any other line is from a daemon that died while it was sending.
          if (line.startsWith("cell")) isInterrupted = false;
          requests.add(line.split(" "));
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    } finally {
      Runtime.getRuntime().halt(1);
    }
  }

  private void runCell(String[] words) throws IOException, ReflectiveOperationException {
    Map<String, String> variables = new HashMap<>();
    for (int index = 2; index + 2 < words.length; index += 2) {
      variables.put(decode(words[index]), decode(words[index + 1]));
    }
    // Java has no way to set a variable, so this changes the map behind System.getenv's read-only view.
    Class<?> view = Class.forName("java.util.Collections$UnmodifiableMap");
    @SuppressWarnings("unchecked")
    Map<String, String> environment = (Map<String, String>) privateField(view, "m", System.getenv());
    Map<String, String> environmentBefore = replace(environment, variables);
    Map<String, String> propertiesBefore = replace(System.getProperties(), variables);
    send(errMessages, "{\"type\":\"stderr_begun\"}");
    send(outMessages, "{\"type\":\"begun\"}");
    try {
      String value = evaluate(decode(words[1]));
      if (value != null) {
        sendInParts("{\"type\":\"result\",\"is_main\":true,\"is_cut\":" + (value.length() > MOST_TEXT)
            + ",\"formats\":{\"text\":" + quoted(value) + "}}");
      }
    } catch (CellError error) {
      sendInParts("{\"type\":\"error\",\"is_cut\":" + (error.trace.length() > MOST_TEXT) + ",\"name\":"
          + quoted(error.name) + ",\"value\":" + quoted(error.getMessage()) + ",\"traceback\":" + quoted(error.trace)
          + "}");
    }
    replace(environment, environmentBefore);
    replace(System.getProperties(), propertiesBefore);
    sendOnBothStreams("{\"type\":\"done\"}");
  }

  /** Runs the cell's snippets in turn. Returns the last one's value if it is an expression, and otherwise null. */
  private String evaluate(String code) throws CellError {
    String value = null;
    for (String rest = code; !rest.isBlank();) {
      CompletionInfo next = shell.sourceCodeAnalysis().analyzeCompletion(rest);
      if (next.completeness() == Completeness.EMPTY) break;
      // The compiler says best what is wrong with code that is not complete.
      boolean isComplete = next.completeness().isComplete();
      List<SnippetEvent> events = isInterrupted ? List.of() : shell.eval(isComplete ? next.source() : rest);
      if (isInterrupted) throw new CellError("InterruptedException", "the cell was interrupted", "");
      rest = isComplete ? next.remaining() : "";
      for (SnippetEvent event : events) {
        if (event.causeSnippet() == null) value = valueOf(event);
      }
    }
    return value;
  }

  private String valueOf(SnippetEvent event) throws CellError {
    Snippet snippet = event.snippet();
    if (event.status() == Snippet.Status.REJECTED) {
      String faults = shell.diagnostics(snippet).filter(Diag::isError).map(fault -> fault.getMessage(Locale.ROOT))
          .collect(Collectors.joining("\n"));
      throw new CellError("CompilationError", faults, snippet.source().strip() + "\n" + faults);
    }
    if (event.exception() instanceof UnresolvedReferenceException) {
      var user = ((UnresolvedReferenceException) event.exception()).getSnippet();
      String fault = user.name() + " uses what is not declared yet: "
          + shell.unresolvedDependencies(user).collect(Collectors.joining(", "));
      throw new CellError("CompilationError", fault, fault);
    }
    if (event.exception() != null) throw describe(event.exception());
    boolean isExpression = snippet.subKind() == Snippet.SubKind.TEMP_VAR_EXPRESSION_SUBKIND
        || snippet.kind() == Snippet.Kind.EXPRESSION && snippet.subKind() != Snippet.SubKind.ASSIGNMENT_SUBKIND;
    return isExpression ? event.value() : null;
  }

  private static CellError describe(JShellException thrown) {
    StringBuilder trace = new StringBuilder();
    for (Throwable part = thrown; part != null; part = part.getCause()) {
      trace.append(part == thrown ? "" : "Caused by: ").append(classNameOf(part));
      trace.append(part.getMessage() == null ? "" : ": " + part.getMessage()).append('\n');
      for (StackTraceElement frame : part.getStackTrace()) trace.append("\tat ").append(frame).append('\n');
    }
    return new CellError(classNameOf(thrown), thrown.getMessage() == null ? "" : thrown.getMessage(), trace.toString());
  }

  // JShell wraps each class that a cell declares in one of its own.
  private static String classNameOf(Throwable thrown) {
    if (!(thrown instanceof EvalException)) return thrown.getClass().getName();
    return ((EvalException) thrown).getExceptionClassName().replaceFirst("^REPL\\.\\$JShell\\$\\w+\\$", "");
  }

  /** Sets the entries, of which a null one is removed, and returns what they were before. */
  private static Map<String, String> replace(Map<? super String, ? super String> target, Map<String, String> entries) {
    Map<String, String> before = new HashMap<>();
    entries.forEach((name, value) -> before.put(name, (String) (value == null ? target.remove(name)
                                                                              : target.put(name, value))));
    return before;
  }

  private static Object privateField(Class<?> type, String name, Object owner) throws ReflectiveOperationException {
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field.get(owner);
  }

  /** Gives a fork of the sandbox its own numbers from Math.random. */
  private static void reseed() throws ReflectiveOperationException {
    Class<?> holder = Class.forName("java.lang.Math$RandomNumberGeneratorHolder");
    ((Random) privateField(holder, "randomNumberGenerator", null)).setSeed(new SecureRandom().nextLong());
  }

  private static String decode(String word) {
    byte[] bytes = new byte[word.length() / 2];
    for (int index = 0; index < bytes.length; index++) {
      bytes[index] = (byte) Integer.parseInt(word, 2 * index + 1, 2 * index + 3, 16);
    }
    return new String(bytes, UTF_8);
  }

  /** A JSON string in ASCII. A long text keeps only its start and its end. */
  private static String quoted(String text) {
    if (text.length() > MOST_TEXT) {
      text = text.substring(0, MOST_TEXT / 2) + "... (" + (text.length() - MOST_TEXT) + " characters cut) ..."
          + text.substring(text.length() - MOST_TEXT / 2);
    }
    StringBuilder json = new StringBuilder("\"");
    // The round trip replaces half of a surrogate pair, which is not valid text.
    for (char each : new String(text.getBytes(UTF_8), UTF_8).toCharArray()) {
      if (each >= ' ' && each <= '~' && each != '"' && each != '\\') {
        json.append(each);
      } else {
        json.append("\\u").append(Integer.toHexString(0x10000 | each), 1, 5);
      }
    }
    return json.append('"').toString();
  }

  private void sendInParts(String json) throws IOException {
    for (int start = 0; start < json.length(); start += PART_LENGTH) {
      send(outMessages, "+" + json.substring(start, Math.min(json.length(), start + PART_LENGTH)));
    }
    send(outMessages, "=");
  }

  private void sendOnBothStreams(String line) throws IOException {
    send(errMessages, line);
    send(outMessages, line);
  }

  // Each line is one write, so that the output of another thread cannot land inside it.
  private void send(FileOutputStream stream, String line) throws IOException {
    out.flush();
    err.flush();
    stream.write(("\036sandfleet:" + line + "\n").getBytes(US_ASCII));
  }
}
