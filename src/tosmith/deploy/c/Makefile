# Builds lib$name.a and run again, with your own GCC (12 or later) or Clang:
#     $command

CFLAGS ?= -O2
# Only the kernels are built for the board's processor.
KERNEL_FLAGS ?= $kernel_flags
NEEDED = -std=gnu11 -fPIC -fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=on -Wno-psabi

all:
	$$(CC) $$(CFLAGS) $$(NEEDED) -c $name.c
	$$(CC) $$(CFLAGS) $$(NEEDED) $$(KERNEL_FLAGS) -c ${name}_kernels.c
	rm -f lib$name.a
	$$(AR) rcs lib$name.a $name.o ${name}_kernels.o
	rm $name.o ${name}_kernels.o
	$$(CC) $$(CFLAGS) $$(NEEDED) $$(LDFLAGS) run.c lib$name.a -o run -pthread $libraries

.PHONY: all
