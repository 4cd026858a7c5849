"""Make the example invoices and their expected values: python examples/make_invoices.py

All companies are fictitious. The PDF syntax is written out here, so no PDF library is needed.
"""

import csv
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

WIDTH, HEIGHT, MARGIN = 595, 842, 60  # A4, in points
FONTS = {"regular": "Helvetica", "bold": "Helvetica-Bold", "mono": "Courier"}
INK, GREY, WHITE, PALE = "0.1 0.1 0.12", "0.45 0.45 0.48", "1 1 1", "0.95 0.95 0.96"


class Invoice(NamedTuple):
    file: str
    vendor: str
    number: str
    date: str
    currency: str
    tax_percent: int
    items: list[tuple[str, int, str]]
    colour: str

    @property
    def net(self) -> Decimal:
        return sum((quantity * Decimal(price) for _, quantity, price in self.items), Decimal(0))

    @property
    def tax(self) -> Decimal:
        return (self.net * self.tax_percent / 100).quantize(Decimal("0.01"), ROUND_HALF_UP)

    @property
    def total(self) -> Decimal:
        return self.net + self.tax


INVOICES = [
    Invoice(
        file="cloud-polishing.pdf",
        vendor="Cloud Polishing Example Ltd",
        number="CP-2041",
        date="2026-01-12",
        currency="GBP",
        tax_percent=20,
        items=[("Cumulus buffing", 12, "85.00"), ("Silver lining, per metre", 40, "6.25")],
        colour="0.13 0.33 0.55",
    ),
    Invoice(
        file="imaginary-freight.pdf",
        vendor="Imaginary Freight Inc.",
        number="000317",
        date="2026-02-03",
        currency="USD",
        tax_percent=8,
        items=[("Pallet to nowhere", 3, "240.00"), ("Invisible wrapping", 3, "12.50"), ("Handling", 1, "45.00")],
        colour="0.62 0.29 0.1",
    ),
    Invoice(
        file="luftschloss.pdf",
        vendor="Luftschloß Büromöbel GmbH",
        number="RE-2026-0088",
        date="2026-02-17",
        currency="EUR",
        tax_percent=19,
        items=[("Schwebender Bürostuhl", 4, "319.00"), ("Tisch in Übergröße", 1, "1150.00")],
        colour="0.15 0.42 0.3",
    ),
    Invoice(
        file="moon-cheese-credit-note.pdf",
        vendor="Moon Cheese Wholesale Co.",
        number="CN-0452",
        date="2026-03-09",
        currency="EUR",
        tax_percent=7,
        items=[("Returned crater wheel", 2, "-64.00"), ("Refund of delivery", 1, "-18.50")],
        colour="0.55 0.14 0.2",
    ),
    Invoice(
        file="perpetual-motion.pdf",
        vendor="Perpetual Motion Repairs LLC",
        number="PM-77120",
        date="2026-03-24",
        currency="USD",
        tax_percent=5,
        items=[("Frictionless bearing", 8, "14.75"), ("Restarting the machine", 2, "95.00")],
        colour="0.33 0.22 0.52",
    ),
]


def pdf(pages: list[list[str]]) -> bytes:
    """A PDF with the given lines on each page. Characters outside Windows-1252 become question marks."""
    drawings = []
    for lines in pages:
        # Long pages are set smaller, so that no line falls off the paper.
        leading = min(16, (HEIGHT - 2 * MARGIN) / max(len(lines), 1))
        rows = [_text(line, HEIGHT - MARGIN - row * leading, size=leading * 0.7) for row, line in enumerate(lines)]
        drawings.append("\n".join(rows))
    return _document(drawings)


def invoice_pdf(invoice: Invoice) -> bytes:
    inner = WIDTH - 2 * MARGIN
    marks = [
        _box(0, HEIGHT - 120, WIDTH, 120, invoice.colour),
        _text("CREDIT NOTE" if invoice.total < 0 else "INVOICE", HEIGHT - 75, "bold", 28, WHITE),
        _text(f"Vendor: {invoice.vendor}", 675, "bold", 14),
        _text("1 Placeholder Street, Exampleton", 657, colour=GREY),
        _text(f"Number: {invoice.number}", 615),
        _text(f"Date: {invoice.date}", 597),
        _text(f"Currency: {invoice.currency}", 579),
        _text("Billed to: Sample Customer Ltd", 561),
        _box(MARGIN - 8, 502, inner + 16, 24, invoice.colour),
        _text(f"{'Description':<50}{'Qty':>6}{'Unit price':>15}", 510, "mono", colour=WHITE),
    ]
    y = 486
    for description, quantity, price in invoice.items:
        marks.append(_box(MARGIN - 8, y - 8, inner + 16, 23, PALE))
        marks.append(_text(f"Item: {description:<43} | {quantity:>4} | {Decimal(price):>12,}", y, "mono"))
        y -= 24
    marks += [
        _text(f"Net: {invoice.net:,}", y - 20, x=340),
        _text(f"Tax: {invoice.tax:,} ({invoice.tax_percent}%)", y - 38, x=340),
        _box(340, y - 50, WIDTH - MARGIN + 8 - 340, 1, invoice.colour),
        _text(f"Amount due: {invoice.total:,} {invoice.currency}", y - 70, "bold", 14, invoice.colour, x=340),
        _text("A made-up document for trying agypool. Nothing is owed.", MARGIN, size=9, colour=GREY),
    ]
    return _document(["\n".join(marks)])


def _text(text: str, y: float, font: str = "regular", size: float = 11, colour: str = INK, x: float = MARGIN) -> str:
    return f"BT {colour} rg /{font} {size:.2f} Tf {x} {y:.2f} Td <{text.encode('cp1252', 'replace').hex()}> Tj ET"


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f"{colour} rg {x} {y} {width} {height} re f"


def _document(drawings: list[str]) -> bytes:
    fonts = " ".join(
        f"/{name} << /Type /Font /Subtype /Type1 /BaseFont /{face} /Encoding /WinAnsiEncoding >>"
        for name, face in FONTS.items()
    )
    kids = " ".join(f"{3 + 2 * page} 0 R" for page in range(len(drawings)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(drawings)} >>"]
    for drawing in drawings:
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {WIDTH} {HEIGHT}] "
            f"/Resources << /Font << {fonts} >> >> /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream")
    # The comment of high bytes tells tools that the file is binary, so they leave its line ends alone.
    body = "%PDF-1.4\n%\xe2\xe3\xcf\xd3\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + trailer).encode("latin-1")


def main() -> None:
    here = Path(__file__).parent
    (here / "invoices").mkdir(exist_ok=True)
    columns = ["file", "vendor", "number", "date", "currency", "net", "tax", "total"]
    with (here / "invoices.expected.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(columns)
        for invoice in INVOICES:
            (here / "invoices" / invoice.file).write_bytes(invoice_pdf(invoice))
            table.writerow(getattr(invoice, column) for column in columns)


if __name__ == "__main__":
    main()
