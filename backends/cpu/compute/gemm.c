#include "compute/gemm.h"

enum { MOST_ROWS_IN_REGISTERS = 2 * CPU_NARROW_ROWS };

typedef struct {
    const cpu_machine *machine;
    const cpu_gemm *gemm;
    cpu_blocks blocks;
} gemm_job;

/* Without room for one panel, narrow weights are widened in registers for any number of rows. */
bool cpu_gemm_makes_panels(const cpu_machine *machine, const cpu_gemm *gemm) {
    if (!gemm->narrow.bits) return !gemm->panels;
    return gemm->rows > MOST_ROWS_IN_REGISTERS && machine->scratch_floats >= gemm->depth * machine->isa->panel;
}

static cpu_blocks cut(const cpu_machine *machine, const cpu_gemm *gemm) {
    if (gemm->factored && gemm->factored->rows) return gemm->factored->blocks;
    int64_t products = 1, most_floats = INT64_MAX;
    if (cpu_gemm_makes_panels(machine, gemm)) most_floats = machine->scratch_floats / machine->threads;
    for (int depth = 0; gemm->batch && depth < gemm->batch->count; depth++)
        products *= gemm->batch->loops[depth].extent;
    return cpu_cut_blocks(machine, products, gemm->rows, gemm->columns, gemm->depth, most_floats);
}

static int64_t worker_floats(const cpu_isa *isa, const cpu_blocks *blocks) {
    return cpu_panels_size(isa, blocks->depth, blocks->most_columns);
}

static void multiply_in_registers(const cpu_isa *isa, const cpu_gemm *gemm, cpu_product product) {
    for (int64_t left = product.rows; left > 0; left -= product.rows) {
        product.rows = cpu_ceil_div(left, cpu_ceil_div(left, CPU_NARROW_ROWS));
        isa->multiply_narrow(&gemm->narrow, &product);
        product.left += product.rows * gemm->depth;
        product.target.offset += product.rows * gemm->columns;
    }
}

static void multiply_block(const void *context, int64_t index, int worker) {
    const gemm_job *job = context;
    const cpu_gemm *gemm = job->gemm;
    const cpu_isa *isa = job->machine->isa;
    cpu_block block = cpu_block_at(&job->blocks, index);
    int64_t offsets[CPU_OPERANDS] = {0};
    if (gemm->batch) cpu_nest_offsets(gemm->batch, block.layer, offsets);
    cpu_product product = {
        .rows = block.rows,
        .columns = block.columns,
        .depth = gemm->depth,
        .taps = 1,
        .left = gemm->left + offsets[1] + block.row * gemm->depth,
        .left_stride = gemm->depth,
        .target = {gemm->output, offsets[0] + block.row * gemm->columns + block.column, block.column, gemm->columns,
                   &gemm->epilogue},
    };
    if (gemm->narrow.bits) {
        product.panels = gemm->panels + block.column * cpu_narrow_words(&gemm->narrow, gemm->depth);
        if (!cpu_gemm_makes_panels(job->machine, gemm)) {
            multiply_in_registers(isa, gemm, product);
            return;
        }
        float *panels = gemm->scratch + worker * worker_floats(isa, &job->blocks);
        isa->widen_panels(&gemm->narrow, product.panels, gemm->depth, block.columns, panels);
        product.panels = panels;
    } else if (gemm->panels) {
        product.panels = gemm->panels + block.column * gemm->depth;
        product.next_panels = cpu_panels_ahead(job->machine, &job->blocks, index, gemm->panels, worker);
    } else {
        float *panels = gemm->scratch + worker * worker_floats(isa, &job->blocks);
        cpu_matrix right = gemm->right;
        right.data += offsets[2];
        cpu_pack_columns(isa, &right, block.column, block.column + block.columns, panels);
        product.panels = panels;
    }
    const float *rows[CPU_MOST_BLOCK_ROWS];
    if (gemm->map) cpu_map_rows(gemm->map, gemm->left, gemm->depth, block.row, block.rows, rows);
    product.runs = gemm->map ? rows : NULL;
    if (gemm->factored)
        cpu_multiply_factored(job->machine, gemm->factored, &product, gemm->scratch, worker);
    else
        cpu_multiply(job->machine, &product);
}

int64_t cpu_gemm_scratch_floats(const cpu_machine *machine, const cpu_gemm *gemm) {
    cpu_blocks blocks = cut(machine, gemm);
    return machine->threads * worker_floats(machine->isa, &blocks);
}

void cpu_gemm_run(const cpu_machine *machine, const cpu_gemm *gemm) {
    gemm_job job = {machine, gemm, cut(machine, gemm)};
    if (gemm->factored) cpu_begin_factored(gemm->factored, machine->threads, gemm->scratch);
    cpu_for_tasks(machine, job.blocks.count, multiply_block, &job);
}
