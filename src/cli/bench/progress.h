/* The client's progress line, on standard error if that is a terminal. It is drawn between measurements, never during
 * one. */
#pragma once

#include "cli/bench/report.h"

/* `row` is about to be measured. */
void progress_show(const struct report *report, const struct row *row);
void progress_clear(void);
