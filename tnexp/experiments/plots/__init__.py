"""The figures. Only the plot stage imports these, and with them matplotlib."""
