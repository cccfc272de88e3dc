# Runs irace for peers.py: the job comes on stdin, and each run is asked for on stdout.
suppressMessages(library(irace))
input <- file("stdin", "r")
job <- jsonlite::fromJSON(readLines(input, 1), simplifyVector = FALSE)
timed <- !is.null(job$limit)

declare <- function(p) {
  when <- sprintf("%s %%in%% c('%s')", names(p$when), sapply(p$when, paste, collapse = "','"))
  sprintf(
    '%s "" %s%s (%s) %s', p$name, p$kind, if (isTRUE(p$log)) ",log" else "",
    paste(sapply(p$domain, format, scientific = FALSE), collapse = ","),
    if (length(p$when)) paste("|", paste(when, collapse = " & ")) else ""
  )
}
parameters <- readParameters(text = sapply(job$parameters, declare), digits = 6)

default <- list()
for (p in job$parameters) {
  active <- all(vapply(names(p$when), function(n) default[[n]] %in% unlist(p$when[[n]]), TRUE))
  default[[p$name]] <- if (active) p$default else NA
}

say <- function(configuration, ...) {
  values <- Filter(Negate(is.na), as.list(configuration)[parameters$names])
  message <- Filter(Negate(is.null), list(values = values, ...))
  cat(jsonlite::toJSON(message, auto_unbox = TRUE, digits = NA), "\n", sep = "")
  flush(stdout())
}

run <- function(experiment, scenario) {
  say(
    experiment$configuration,
    instance = experiment$instance, seed = experiment$seed, bound = if (timed) experiment$bound
  )
  reply <- scan(text = readLines(input, 1), quiet = TRUE)
  if (timed) list(cost = reply[2], time = reply[2]) else list(cost = reply[1])
}

budget <- if (timed) {
  list(maxTime = job$budget, capping = TRUE, boundMax = job$limit, boundPar = 10, boundDigits = 3)
} else {
  list(maxExperiments = job$budget)
}
elites <- irace(c(budget, list(
  parameters = parameters, instances = seq_len(job$instances), targetRunner = run,
  initConfigurations = as.data.frame(default), seed = job$seed, logFile = ""
)))
say(elites[1, ])
