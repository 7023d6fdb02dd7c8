<?xml version="1.0" encoding="UTF-8"?>
<!-- The kernel's ports and registers, for Vitis and XRT (UG1702, "RTL Kernel XML File"). -->
<root versionMajor="1" versionMinor="6">
  <kernel name="engine" language="ip_c" vlnv="mot:kernel:engine:1.0" attributes="" preferredWorkGroupSizeMultiple="0" workGroupSize="1" interrupt="true" hwControlProtocol="ap_ctrl_hs">
    <ports>
      <port name="s_axi_control" mode="slave" range="0x1000" dataWidth="32" portType="addressable" base="0x0"/>
{% for name in buffers %}
      <port name="m_axi_gmem{{ loop.index0 }}" mode="master" range="0xFFFFFFFFFFFFFFFF" dataWidth="128" portType="addressable" base="0x0"/>
{% endfor %}
    </ports>
    <args>
{% for name, offset in buffers.items() %}
      <arg name="{{ name }}" addressQualifier="1" id="{{ loop.index0 }}" port="m_axi_gmem{{ loop.index0 }}" size="0x8" offset="{{ "0x%03X" % offset }}" type="void*" hostOffset="0x0" hostSize="0x8"/>
{% endfor %}
{% for name, offset in scalars.items() %}
      <arg name="{{ name }}" addressQualifier="0" id="{{ buffers | length + loop.index0 }}" port="s_axi_control" size="0x4" offset="{{ "0x%03X" % offset }}" type="int" hostOffset="0x0" hostSize="0x4"/>
{% endfor %}
    </args>
  </kernel>
</root>
