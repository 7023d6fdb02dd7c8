# Packages the Verilog as a Vitis kernel: vivado -mode batch -source package.tcl
# The project and engine.xo are written to the working folder.

set sources [file dirname [file normalize [info script]]]
set packaged [file join [pwd] ip]

create_project -force engine [file join [pwd] project] -part xck26-sfvc784-2LV-c
add_files -norecurse [glob -directory $sources *.v]
set_property top engine [current_fileset]
update_compile_order -fileset sources_1

# Vivado finds the interfaces by the pins' names.
ipx::package_project -root_dir $packaged -vendor mot -library kernel -taxonomy /KernelIP -import_files -set_current true
set core [ipx::current_core]
foreach bus {s_axi_control{% for name in buffers %} m_axi_gmem{{ loop.index0 }}{% endfor %}} {
    ipx::associate_bus_interfaces -busif $bus -clock ap_clk $core
}
ipx::associate_bus_interfaces -clock ap_clk -reset ap_rst_n $core

# The registers, as in kernel.xml.
set block [ipx::add_address_block -quiet reg0 [ipx::add_memory_map -quiet s_axi_control $core]]
foreach {name offset bits bus} {
    CTRL 0x000 32 {}
    GIER 0x004 32 {}
    IP_IER 0x008 32 {}
    IP_ISR 0x00C 32 {}
{% for name, offset in buffers.items() %}
    {{ name }} {{ "0x%03X" % offset }} 64 m_axi_gmem{{ loop.index0 }}
{% endfor %}
{% for name, offset in scalars.items() %}
    {{ name }} {{ "0x%03X" % offset }} 32 {}
{% endfor %}
} {
    set register [ipx::add_register $name $block]
    set_property address_offset $offset $register
    set_property size $bits $register
    if {$bus ne ""} {
        set_property value $bus [ipx::add_register_parameter ASSOCIATED_BUSIF $register]
    }
}
set_property slave_memory_map_ref s_axi_control [ipx::get_bus_interfaces s_axi_control -of_objects $core]

set_property sdx_kernel true $core
set_property sdx_kernel_type rtl $core
set_property supported_families {} $core
set_property auto_family_support_level level_2 $core
ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::check_integrity -kernel $core
ipx::save_core $core

package_xo -force -xo_path [file join [pwd] engine.xo] -kernel_name engine -ip_directory $packaged \
    -kernel_xml [file join $sources kernel.xml]
close_project
