<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-stepscope-capture">
    <comment>Stepscope capture</comment>
    <icon name="stepscope"/>
    <glob pattern="*.stepscope"/>
    <magic priority="50">
      <match type="string" offset="0" value="\x89SSF"/>
    </magic>
  </mime-type>
</mime-info>
