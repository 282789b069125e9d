/* The end that leads and keeps the results. */
#pragma once

#include "cli/bench/report.h"

/* Measures the report's rows against the server at the other end. On failure the finished ones stay. */
int client_measure(struct control *control, struct report *report);
