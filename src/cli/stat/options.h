/* The flags of `shunt stat`. */
#pragma once

#include "cli/stat/columns.h"
#include "cli/stat/filter.h"

enum stat_view { VIEW_TABLE, VIEW_WATCH, VIEW_JSON, VIEW_PROMETHEUS, VIEW_HELP };

struct stat_options {
	enum stat_view view;
	struct filter filter;
	enum column sort; /* COLUMN_COUNT leaves it to the view */
	int interval_ms;
	bool shows_totals;
};

extern const char stat_help[];

int stat_options_parse(int argc, char **argv, struct stat_options *options);
