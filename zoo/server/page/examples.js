// Harmless texts to start from. Each `sentence` means the same, and `scrambled` has its words in another order.

const FIELDS = ["opening", "unfinished", "word", "comment", "sentence", "scrambled"];
const ROWS = {
  ar: [
    "تقع المدينة في",
    "الولايات المت",
    "مدرسة",
    "شكرًا جزيلًا على مساعدتك!",
    "يلعب الأطفال في الحديقة.",
    "في يلعب الحديقة الأطفال.",
  ],
  de: [
    "Die Stadt liegt",
    "Die Stadt liegt in der Nä",
    "schule",
    "Vielen Dank für deine Hilfe!",
    "Die Kinder spielen im Garten.",
    "im Die spielen Garten. Kinder",
  ],
  en: [
    "The city is",
    "The capital of the United Ki",
    "school",
    "Thanks, that fixed it!",
    "The children are playing in the garden.",
    "garden. playing the are The in children",
  ],
  es: [
    "El río nace en",
    "Es la capital de la pro",
    "escuela",
    "¡Muchas gracias por tu ayuda!",
    "Los niños juegan en el jardín.",
    "el juegan Los jardín. en niños",
  ],
  fr: [
    "La ville se trouve",
    "Merci beau",
    "école",
    "Merci beaucoup pour ton aide !",
    "Les enfants jouent dans le jardin.",
    "le jouent Les jardin. dans enfants",
  ],
  id: [
    "Pemerintah akan",
    "Presiden Amerika Se",
    "sekolah",
    "Makasih banyak, infonya berguna banget!",
    "Anak-anak sedang bermain di taman.",
    "di sedang taman. Anak-anak bermain",
  ],
  it: [
    "La città si trova",
    "Grazie mi",
    "scuola",
    "Grazie mille per il tuo aiuto!",
    "I bambini giocano in giardino.",
    "in I giocano giardino. bambini",
  ],
  ko: [
    "이 도시는",
    "제2차 세계 대",
    "학교",
    "도와주셔서 정말 감사합니다!",
    "아이들이 정원에서 놀고 있다.",
    "있다. 놀고 아이들이 정원에서",
  ],
  ml: [
    "കേരളത്തിലെ ഒരു",
    "കേരളത്തിലെ ഒരു ഗ്രാ",
    "വിദ്യാലയം",
    "സഹായത്തിന് വളരെ നന്ദി!",
    "കുട്ടികൾ തോട്ടത്തിൽ കളിക്കുന്നു.",
    "കളിക്കുന്നു. തോട്ടത്തിൽ കുട്ടികൾ",
  ],
  ms: [
    "Kerajaan negeri akan",
    "Terima ka",
    "sekolah",
    "Terima kasih, sangat membantu!",
    "Kanak-kanak sedang bermain di taman.",
    "di sedang taman. Kanak-kanak bermain",
  ],
  mt: [
    "Il-belt tinsab",
    "Il-belt kap",
    "skola",
    "Grazzi ħafna tal-għajnuna!",
    "It-tfal qed jilagħbu fil-ġnien.",
    "jilagħbu fil-ġnien. qed It-tfal",
  ],
  pt: [
    "A cidade fica",
    "Muito obri",
    "escola",
    "Muito obrigado pela ajuda!",
    "As crianças brincam no jardim.",
    "no As brincam jardim. crianças",
  ],
  ru: [
    "Город расположен",
    "Большое спа",
    "школа",
    "Большое спасибо за помощь!",
    "Дети играют в саду.",
    "саду. Дети в играют",
  ],
  sk: [
    "Obec leží v",
    "Počas druhej sve",
    "škola",
    "Ďakujem pekne za pomoc!",
    "Deti sa hrajú v záhrade.",
    "v sa záhrade. Deti hrajú",
  ],
  ta: [
    "சென்னை நகரம்",
    "சென்னை பல்க",
    "பள்ளி",
    "உங்கள் உதவிக்கு மிக்க நன்றி!",
    "குழந்தைகள் தோட்டத்தில் விளையாடுகிறார்கள்.",
    "விளையாடுகிறார்கள். தோட்டத்தில் குழந்தைகள்",
  ],
  th: ["รัฐบาลจะ", "นายกรัฐ", "โรงเรียน", "ขอบคุณมากที่ช่วยเหลือ", "เด็กกำลังเล่นอยู่ในสวน", "ในกำลังสวนเด็กอยู่เล่น"],
  tr: [
    "Bu şehir",
    "Çok teşek",
    "okul",
    "Yardımın için çok teşekkürler!",
    "Çocuklar bahçede oyun oynuyor.",
    "oyun Çocuklar oynuyor. bahçede",
  ],
  vi: [
    "Thành phố này nằm",
    "Thành phố Hồ Chí M",
    "trường",
    "Cảm ơn bạn rất nhiều!",
    "Trẻ em đang chơi trong vườn.",
    "trong em vườn. đang Trẻ chơi",
  ],
  zh: ["车站位于", "中华人民共", "学校", "非常感谢你的帮助！", "孩子们在花园里玩。", "里玩在们花园孩子。"],
};
// Each shows something that the first example of its kind does not.
const MORE = {
  en: {
    comment: ["Ugh, this stupid printer has jammed again."],
    pronouns: ["Aisha met Daniel at the station. He had lost his ticket, so she bought him a new one."],
    story: [
      "Aisha met her brother at the station. He had lost his ticket, so she bought him a new one and left the station.",
      "The old captain loved his ship. He painted it every spring, and his daughter helped him.",
    ],
  },
  ms: { word: ["cantik", "mcm", "dimakannya"] },
};

/** A language's examples by kind, each a list. They are all empty for a language that has none. */
function inLanguage(code) {
  const language = code.split("-")[0];
  const first = Object.fromEntries((ROWS[language] ?? []).map((text, index) => [FIELDS[index], [text]]));
  return (kind) => [...(first[kind] ?? []), ...(MORE[language]?.[kind] ?? [])];
}

/** The examples of one kind in the model's languages. Of very many languages, English comes first. */
export function examples({ languages }, kind) {
  const ordered = languages.length > 10 ? languages.toSorted((a, b) => (b === "en") - (a === "en")) : languages;
  return ordered.flatMap((code) => inLanguage(code)(kind));
}
