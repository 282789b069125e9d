/* Prints the doctor's findings, as text (output_text.c) or as JSON (output_json.c). */
#pragma once

#include "cli/doctor/examination.h"

enum { EXIT_WARNING = 3 };

void output_finding(const struct finding *finding);
void output_conclusion(const struct examination *examination, int exit_status);
/* `error` is NULL unless the doctor itself could not finish. */
void output_json(const struct examination *examination, int exit_status, const char *error);
