"""Workbooks and Parquet files, written and read by other libraries than the product's where there is one."""

import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
from python_calamine import CalamineWorkbook


def write_workbook(path, sheets, hidden=()):
    """`sheets` has rows by title. A tuple is a formula and its saved result; every string is a text."""
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write_formula(at, column, cell[0], None, cell[1])
                    elif isinstance(cell, str):
                        sheet.write_string(at, column, cell)
                    else:
                        (sheet.write_datetime if isinstance(cell, date) else sheet.write)(at, column, cell)
            if title in hidden:
                sheet.hide()
    return path


def write_xlsx(path, records):
    return write_workbook(path, {"Rows": [list(records[0]), *(record.values() for record in records)]})


def read_xlsx(path):
    header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    return [dict(zip(header, row, strict=True)) for row in rows]


def write_parquet(path, records, **features):
    """`features` describe columns as the datasets library does."""
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    pq.write_table(pa.Table.from_pylist(records, metadata=metadata), path, row_group_size=100)
    return path


def class_label(*names):
    return {"names": names, "_type": "ClassLabel"}
