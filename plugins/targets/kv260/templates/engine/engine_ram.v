// A memory with a write port and a read port, in the form from which Vivado and Yosys infer one.
// It starts with arbitrary contents, as UltraRAM cannot be initialized. No read depends on a write in the same cycle.

module engine_ram #(
    parameter WIDTH = 128,
    parameter DEPTH = 1024,
    parameter ADDRESS_BITS = 10,
    parameter LATENCY = 2,     // 2 or 3
    parameter STYLE = "block"  // "block", "distributed" or "ultra"
) (
    input  wire                    clk,
    input  wire                    write,
    input  wire [ADDRESS_BITS-1:0] write_address,
    input  wire [WIDTH-1:0]        write_data,
    input  wire [ADDRESS_BITS-1:0] read_address,
    output wire [WIDTH-1:0]        read_data
);
    (* ram_style = STYLE, no_rw_check *) reg [WIDTH-1:0] words [0:DEPTH-1];
    reg [WIDTH-1:0] first, second, third;

    always @(posedge clk) begin
        if (write) words[write_address] <= write_data;
        first <= words[read_address];
        second <= first;
        third <= second;
    end

    assign read_data = LATENCY == 2 ? second : third;
endmodule
