/* The client end of shunt bench, which chooses each workload and collects the results. bench.c calls it. */
#pragma once

#include "cli/bench/report.h"

/* Measures each row of the report against the server on `control`. After a failure the finished rows are kept. */
int client_measure(struct control *control, struct report *report);
