#include "cli/doctor/finding.h"

#include <stdarg.h>
#include <stdio.h>

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[VERDICT_COUNT] = {
		[VERDICT_OK] = "ok",           [VERDICT_ABSENT] = "absent", [VERDICT_SKIPPED] = "skipped",
		[VERDICT_WARNING] = "warning", [VERDICT_FAILED] = "failed",
	};
	return names[verdict];
}

__attribute__((format(printf, 2, 0))) static void write_text(char out[PROBLEM_MAX], const char *format,
                                                             va_list arguments)
{
	vsnprintf(out, PROBLEM_MAX, format, arguments);
	make_printable(out);
}

void finding_set(struct finding *finding, enum verdict verdict, const char *summary, ...)
{
	va_list arguments;
	va_start(arguments, summary);
	finding->verdict = verdict;
	write_text(finding->summary, summary, arguments);
	va_end(arguments);
}

void finding_cause(struct finding *finding, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_text(finding->cause, format, arguments);
	va_end(arguments);
}

void finding_remedy(struct finding *finding, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_text(finding->remedy, format, arguments);
	va_end(arguments);
}
