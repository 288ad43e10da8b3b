rows: 60
