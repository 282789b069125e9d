/* The findings, for a person or for a script. */
#pragma once

#include "cli/doctor/examination.h"

enum { EXIT_WARNING = 3 };

void output_finding(const struct finding *finding);
void output_conclusion(const struct examination *examination, int exit_status);
/* `error` is NULL unless the doctor itself could not finish. */
void output_json(const struct examination *examination, int exit_status, const char *error);
