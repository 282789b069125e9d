cci_info(1) "shunt" "shunt Manual"

# NAME

cci_info - list the devices that a CCI program would get

# SYNOPSIS

*cci_info* [*--verbose*]

# DESCRIPTION

*cci_info* lists the devices of shunt's Common Communication Interface, and
names those that were left out because shunt lacks their transport. It obeys
*CCI_CONFIG* and *CCI_CTP*, so it also checks a file of devices.

# OPTIONS

*-v*, *--verbose*
	Add each device's address, paths and settings.

# EXAMPLES

```
CCI_CONFIG=site.ini cci_info --verbose
```

# SEE ALSO

*shunt*(1), *shunt-settings*(7),
_PREFIX/share/doc/shunt/docs/reference/cci.md_
