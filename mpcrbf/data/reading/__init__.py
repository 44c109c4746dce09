"""From a log or a workbook, as people save them, to a Dataset."""
