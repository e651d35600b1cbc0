/* A panic aborts and the binary is stripped, so nothing reads these tables, which are an eighth of its size.
   rustc's own -C force-unwind-tables=no leaves them in under link-time optimisation. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.eh_frame_hdr) *(.gcc_except_table*) } } INSERT AFTER .text;
