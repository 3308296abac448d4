# An R context: runs cells one after another in the global environment. Requests come on descriptor 3.
# services/sandboxes/kernel_messages.hpp has the protocol.
#
# All of this lives in an environment below the base package, so that nothing a cell defines or removes can affect it.
local(envir = new.env(parent = baseenv()), {
  most_text <- 1000000
  most_picture_bytes <- 11e6 # The daemon takes messages of 16 MiB, and this grows by a third in base64.
  part_length <- 240
  plot_folder <- tempfile("plots")
  plots_opened <- 0
  requests <- NULL

  # A cell may have closed the connection, as closeAllConnections() does.
  read_request <- function() {
    is_open <- tryCatch(summary(requests)$description == "/dev/fd/3", error = function(error) FALSE)
    if (!is_open) requests <<- file("/dev/fd/3", "r", raw = TRUE)
    readLines(requests, n = 1, warn = FALSE)
  }

  decode <- function(word) {
    digits <- match(charToRaw(word)[-1], charToRaw("0123456789ABCDEF")) - 1
    pairs <- matrix(digits, nrow = 2)
    text <- rawToChar(as.raw(pairs[1, ] * 16 + pairs[2, ]))
    Encoding(text) <- "UTF-8"
    text
  }

  # A JSON string, in ASCII.
  quoted <- function(text) {
    codes <- utf8ToInt(iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "byte"))
    pieces <- intToUtf8(codes, multiple = TRUE)
    is_special <- codes < 32 | codes > 126 | codes == 34 | codes == 92
    pieces[is_special] <- sprintf("\\u%04x", codes[is_special])
    beyond <- codes[codes > 65535] - 65536L
    pieces[codes > 65535] <- sprintf("\\u%04x\\u%04x", 55296L + beyond %/% 1024L, 56320L + beyond %% 1024L)
    paste0('"', paste(pieces, collapse = ""), '"')
  }

  is_long <- function(text) isTRUE(nchar(text, allowNA = TRUE) > most_text)

  shortened <- function(text) {
    if (!is_long(text)) return(text)
    size <- nchar(text)
    sprintf("%s... (%d characters cut) ...%s", substr(text, 1, most_text / 2), size - most_text,
            substr(text, size - most_text / 2 + 1, size))
  }

  base64 <- function(bytes) {
    padding <- -length(bytes) %% 3
    triples <- colSums(matrix(as.integer(c(bytes, raw(padding))), nrow = 3) * c(65536, 256, 1))
    digits <- rbind(triples %/% 262144, triples %/% 4096, triples %/% 64, triples) %% 64
    alphabet <- charToRaw(paste(c(LETTERS, letters, 0:9, "+", "/"), collapse = ""))
    paste0(rawToChar(alphabet[digits[seq_len(length(digits) - padding)] + 1]), strrep("=", padding))
  }

  # Each line is one write, so that the output of a background process cannot land inside it.
  send_line <- function(line, stream = stdout()) {
    cat(paste0("\x1esandfleet:", line, "\n"), file = stream)
    flush(stream)
  }

  send_on_both_streams <- function(line) {
    send_line(line, stderr())
    send_line(line)
  }

  send_in_parts <- function(...) {
    json <- paste0(...)
    starts <- seq(1, nchar(json), by = part_length)
    for (part in substring(json, starts, starts + part_length - 1)) send_line(paste0("+", part))
    send_line("=")
  }

  send_value <- function(text) {
    send_in_parts('{"type":"result","is_main":true,"is_cut":', tolower(is_long(text)), ',"formats":{"text":',
                  quoted(shortened(text)), "}}")
  }

  send_error <- function(name, value, trace) {
    send_in_parts('{"type":"error","is_cut":', tolower(is_long(trace)), ',"name":', quoted(name), ',"value":',
                  quoted(shortened(value)), ',"traceback":', quoted(shortened(trace)), "}")
  }

  open_plot <- function(...) {
    dir.create(plot_folder, showWarnings = FALSE, recursive = TRUE)
    plots_opened <<- plots_opened + 1
    grDevices::png(file.path(plot_folder, sprintf("%09d-%%06d.png", plots_opened)), 640, 480)
    plot_devices <<- c(plot_devices, grDevices::dev.cur())
  }
  plot_devices <- NULL

  # Devices that the cell opened itself stay open.
  send_plots <- function() {
    for (device in intersect(plot_devices, grDevices::dev.list())) grDevices::dev.off(device)
    plot_devices <<- NULL
    for (path in list.files(plot_folder, full.names = TRUE)) {
      fits <- file.size(path) <= most_picture_bytes
      picture <- if (fits) paste0(',"png":"', base64(readBin(path, "raw", file.size(path))), '"')
      send_in_parts('{"type":"result","is_cut":', tolower(!fits), ',"formats":{"text":"<plot>"', picture, "}}")
      unlink(path)
    }
  }

  # Prints each visible value as R's console does, except the last, whose text it returns.
  evaluate <- function(code) {
    code <- gsub("\r\n", "\n", code, fixed = TRUE)
    expressions <- parse(text = code, keep.source = FALSE, encoding = "UTF-8")
    for (index in seq_along(expressions)) {
      outcome <- withVisible(eval(expressions[[index]], globalenv()))
      if (!outcome$visible) next
      # From the global environment, so that the cell's own print methods are found.
      show <- function() eval(quote(base::print(value)), list(value = outcome$value), globalenv())
      if (index == length(expressions)) return(captured(show))
      show()
    }
    ""
  }

  # capture.output() would take time in proportion to the square of the number of lines.
  captured <- function(print_it) {
    buffer <- rawConnection(raw(0), "w")
    sink(buffer)
    on.exit({
      sink()
      close(buffer)
    })
    print_it()
    sub("\n$", "", rawToChar(rawConnectionValue(buffer)), useBytes = TRUE)
  }

  describe <- function(error) {
    call <- conditionCall(error)
    place <- if (is.null(call)) "" else deparse(call, nlines = 1)
    is_ours <- startsWith(place, "eval(expressions[[index]]") || startsWith(place, "parse(text = code")
    value <- paste(conditionMessage(error), collapse = "\n")
    heading <- if (place == "" || is_ours) "Error: " else paste0("Error in ", place, ": ")
    list(name = class(error)[1], value = value, trace = paste0(heading, value))
  }

  # No handler of errors sees stop() with another kind of condition, such as a warning. R prints it and aborts.
  aborted <- function() list(name = "Abort", value = "the cell was aborted", trace = "")

  # Without this, a warning at the top of a cell would name this file's call of eval().
  report_warning <- function(warning) {
    if (getOption("warn") != 1 || !identical(conditionCall(warning), quote(eval(expressions[[index]], globalenv()))))
      return()
    message("Warning: ", conditionMessage(warning))
    tryInvokeRestart("muffleWarning")
  }

  set_variables <- function(values) {
    if (any(!is.na(values))) do.call(Sys.setenv, as.list(values[!is.na(values)]))
    Sys.unsetenv(as.character(names(values)[is.na(values)]))
  }

  run_cell <- function(code, variables) {
    if (length(variables) > 0) {
      before <- Sys.getenv(names(variables), unset = NA, names = TRUE)
      set_variables(variables)
      on.exit(set_variables(before))
    }
    # An interrupt that came too late for the last cell is still pending.
    tryCatch(allowInterrupts(Sys.sleep(0)), interrupt = function(interrupt) NULL)
    send_line('{"type":"stderr_begun"}', stderr())
    send_line('{"type":"begun"}')
    outcome <- tryCatch(
      withRestarts(allowInterrupts(withCallingHandlers(evaluate(code), warning = report_warning)), abort = aborted),
      error = describe,
      interrupt = function(interrupt) list(name = "Interrupt", value = "the cell was interrupted", trace = "")
    )
    # A sink that the cell left would take the messages.
    while (sink.number() > 0) sink()
    if (sink.number("message") != 2) sink(type = "message")
    if (plots_opened > 0) try(send_plots())
    if (is.list(outcome)) do.call(send_error, outcome) else if (nzchar(outcome)) send_value(outcome)
    send_on_both_streams('{"type":"done"}')
  }

  serve <- function(words) {
    if (words[1] == "sync") {
      if (words[3] == "true") set.seed(NULL)
      send_on_both_streams(paste0('{"type":"synced","text":"', words[2], '"}'))
      return()
    }
    texts <- vapply(words[-c(1, length(words))], decode, "", USE.NAMES = FALSE)
    pairs <- matrix(texts[-1], nrow = 2)
    run_cell(texts[1], structure(pairs[2, ], names = pairs[1, ]))
  }

  options(warn = 1, device = open_plot, error = expression(NULL)) # With no `error`, an abort would end R.
  suspendInterrupts(while (length(line <- read_request()) > 0) {
    # A line without its last word is from a daemon that died while it was sending.
    if (endsWith(line, " end")) serve(strsplit(line, " ", fixed = TRUE)[[1]])
  })
})
