/* All that run.c knows of the model. */

#include "$name.h"

#define MODEL(word) ${name}_##word
#define INPUTS $inputs
#define OUTPUTS $outputs
#define DEFAULT_THREADS $threads
#define MAX_THREADS ${NAME}_MAX_THREADS
#define MEMORY_BYTES ${NAME}_MEMORY_BYTES
#define DEVICE_BYTES ${device_bytes}ull
#define WEIGHT_BYTES ${NAME}_WEIGHT_BYTES
#define STATE_BYTES ${NAME}_STATE_BYTES

static tensor tensors[] = {
$rows
};

static int infer(${name}_session *session) { return ${name}_run(session$arguments); }
