# From source to a loaded FPGA. Vitis and Vivado have never been run on these files.
#
{% if verilog %}
# Without AMD's tools:
#   make csim        compare the emulator with the integer reference
#   make sim         the same of the Verilog, cycle by cycle, and each frame's time; needs Verilator 5 and g++
#   make synth       resources and the deepest logic; needs Yosys
#   make report      those figures again
# With Vitis 2023.2 or later on the PATH (source its settings64.sh), in a folder whose path has no spaces:
#   make xo          Vivado packages the Verilog as a kernel
{% else %}
# With g++ alone:
#   make csim        compare each kernel with the integer reference
# With Vitis 2023.2 or later on the PATH (source its settings64.sh), in a folder whose path has no spaces:
#   make xo          Vitis HLS: C simulation, synthesis and packaging of each kernel; then `report`
#   make report      the resources that Vitis HLS reports, beside the estimate
{% endif %}
#   make firmware PLATFORM=/path/to/kv260_custom.xpfm
#                    link, place and route; the bitstream, the xclbin, the overlay and shell.json
# On the board, in a copy of the bundle with its build folder:
#   sudo make install load    load the firmware now, and at each boot
#   sudo make unload          give the boot back to the firmware that had it
#
# A bundle checks its own files, so for another platform edit copies: LINK=my.cfg OVERLAY=my.dts

APP     := {{ app }}
KERNELS := {{ kernels | map(attribute="name") | join(" ") }}

CXXFLAGS ?= {{ "-O1" if verilog else "-O2" }}
# A program that starts the testbenches, such as an emulator.
RUNNER   ?=
LINK     ?= link.cfg
OVERLAY  ?= pl.dts
DATA     ?= data
BUILD    ?= ../build

# APP comes from the kernels' source, so nothing that was built from other source is ever reused.
WORK      := $(BUILD)/$(APP)
FIRMWARE  := $(WORK)/firmware
PRODUCTS  := $(addprefix $(FIRMWARE)/,$(APP).bit.bin $(APP).xclbin $(APP).dtbo shell.json)
INSTALLED := /lib/firmware/xilinx/$(APP)
OBJECTS   := $(KERNELS:%=$(WORK)/%.xo)
# Names the firmware that dfx-mgr loads at boot.
AT_BOOT   := $(DESTDIR)/etc/dfx-mgrd/default_firmware

.PHONY: csim sim synth xo report xclbin overlay firmware platform vitis install load unload clean
.DELETE_ON_ERROR:

{% if verilog %}
VERILOG   := engine.v engine_lane.v engine_ram.v
MEASURE   := python3 -I ../lib/mot_plugins/targets/kv260/synthesis.py $(WORK)/engine.blif

csim:
	../selftest --simulate >/dev/null

sim: $(WORK)/engine_test
	$(RUNNER) $< "$(DATA)"

# Verilator builds only in a folder whose path has no spaces.
$(WORK)/engine_test: $(VERILOG) engine_test.cpp testbench.h
	@command -v verilator >/dev/null || { echo "this needs Verilator 5 (make csim needs no hardware tool)" >&2; exit 1; }
	mkdir -p $(WORK)
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cp $^ "$$scratch" && ( cd "$$scratch" && \
		verilator --cc --exe --build -j 1 --quiet -Wno-lint -Wno-style -Wno-SYMRSVDWORD --top-module engine \
			-MAKEFLAGS "-s CXX=$(CXX) LINK=$(CXX) AR=$(AR) OPT_FAST='$(CXXFLAGS)' OPT_GLOBAL=-O0" \
			-o engine_test $(VERILOG) engine_test.cpp ) && cp "$$scratch/obj_dir/engine_test" $@

synth: $(WORK)/engine.blif
	@$(MEASURE)

$(WORK)/engine.blif: $(VERILOG) synth.ys
	@command -v yosys >/dev/null || { echo "this needs Yosys" >&2; exit 1; }
	mkdir -p $(WORK)
	yosys -q -w "Resizing cell port" -l $(WORK)/yosys.log -s synth.ys -o $@ $(VERILOG)

report:
	@if test -f $(WORK)/engine.blif; then $(MEASURE); else echo "nothing was synthesized here: run make synth"; fi
	@if test -d $(WORK)/reports; then echo "Vivado's own reports are in $(WORK)/reports"; fi

xo: $(OBJECTS)

$(WORK)/engine.xo: $(VERILOG) kernel.xml package.tcl | vitis
	rm -rf $(WORK)/engine && mkdir -p $(WORK)/engine
	sources=$$PWD && cd $(WORK)/engine && vivado -mode batch -source "$$sources/package.tcl"
	mv $(WORK)/engine/engine.xo $@
{% else %}
HEADERS   := $(wildcard *.h)
# Pragmas and loop labels are for Vitis.
WARNINGS := -Wall -Wextra -Wno-unknown-pragmas -Wno-unused-label

csim: $(KERNELS:%=$(WORK)/%_test)
	set -e; for testbench in $^; do $(RUNNER) $$testbench "$(DATA)"; done

$(WORK)/%_test: %_test.cpp %.cpp $(HEADERS)
	mkdir -p $(WORK)
	$(CXX) -std=c++14 $(WARNINGS) $(CXXFLAGS) -o $@ $*_test.cpp $*.cpp

xo: $(OBJECTS)
	@$(MAKE) --no-print-directory report

# Each kernel has a folder of its own, so `make -j` is safe.
$(WORK)/%.xo: %.cpp hls.tcl $(HEADERS) | vitis
	mkdir -p $(WORK)/$*
	sources=$$PWD && cd $(WORK)/$* && KERNEL=$* vitis-run --mode hls --tcl "$$sources/hls.tcl"
	mv $(WORK)/$*/$*.xo $@

report:
	@python3 -I ../lib/mot_plugins/targets/kv260/vitis.py "$(DATA)/estimate.json" $(WORK)

sim synth:
	@echo "make $@ is for the engine's Verilog, and a cascade's kernels are HLS: use make csim or make xo" >&2; exit 1
{% endif %}

xclbin: $(FIRMWARE)/$(APP).xclbin

$(FIRMWARE)/$(APP).xclbin: $(OBJECTS) $(LINK) | platform vitis
	mkdir -p $(FIRMWARE)
	v++ --link --target hw --platform "$(PLATFORM)" --config $(LINK) \
		--temp_dir $(WORK)/link --report_dir $(WORK)/reports --log_dir $(WORK)/logs \
		--output $(WORK)/$(APP).xclbin $(OBJECTS)
	cp $(WORK)/$(APP).xclbin $@

vitis:
	@command -v {{ "vivado" if verilog else "vitis-run" }} >/dev/null && command -v v++ >/dev/null || { \
		echo "this needs AMD Vitis 2023.2 or later: install it and source its settings64.sh (make csim does without)" >&2; \
		exit 1; }

platform:
	@test -n "$(PLATFORM)" || { echo "name your KV260 Vitis platform: make firmware PLATFORM=FILE.xpfm" >&2; exit 1; }

# The FPGA manager takes the bitstream without its header.
$(FIRMWARE)/$(APP).bit.bin: $(FIRMWARE)/$(APP).xclbin bitstream.bif
	rm -f $(WORK)/system.bit
	xclbinutil --force --input $< --dump-section BITSTREAM:RAW:$(WORK)/system.bit
	cp bitstream.bif $(WORK)
	cd $(WORK) && bootgen -arch zynqmp -image bitstream.bif -o firmware/$(APP).bit.bin -w

overlay: $(FIRMWARE)/$(APP).dtbo

$(FIRMWARE)/$(APP).dtbo: $(OVERLAY)
	mkdir -p $(FIRMWARE)
	dtc -I dts -O dtb -o $@ $<

$(FIRMWARE)/shell.json: shell.json
	mkdir -p $(FIRMWARE)
	cp $< $@

firmware: platform $(PRODUCTS)

# No prerequisites: the board has no Vitis, and a copy's file times would ask for it.
# shell.json goes last: dfx-mgr notices it only once it has begun to watch the new folder.
install:
	@test -f $(FIRMWARE)/$(APP).bit.bin || { echo "no firmware in $(FIRMWARE): run make firmware first" >&2; exit 1; }
	install -D -m 644 -t "$(DESTDIR)$(INSTALLED)" $(PRODUCTS)

# There is one slot, and the board boots with a design in it. Unloading fails if it is empty.
load:
	-xmutil unloadapp
	xmutil loadapp $(APP)
	mkdir -p "$(dir $(AT_BOOT))" && touch "$(AT_BOOT)"
	test -e "$(AT_BOOT).before-mot" || cp "$(AT_BOOT)" "$(AT_BOOT).before-mot"
	echo $(APP) > "$(AT_BOOT).new" && sync && mv "$(AT_BOOT).new" "$(AT_BOOT)" && sync

unload:
	-xmutil unloadapp
	test ! -e "$(AT_BOOT).before-mot" || mv "$(AT_BOOT).before-mot" "$(AT_BOOT)"

clean:
	rm -rf $(WORK)
