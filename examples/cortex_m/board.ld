/* QEMU loads initialised data straight into RAM. On a chip, start-up code copies it from flash. */
MEMORY {
    flash (rx) : ORIGIN = 0, LENGTH = 4M
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) KEEP(*(.init)) KEEP(*(.fini)) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; } > flash
    .data : { *(.data*) } > ram
    .bss : { __bss_start__ = .; *(.bss*) *(COMMON) . = ALIGN(8); __bss_end__ = .; } > ram
    end = .;
    __end__ = .;
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
